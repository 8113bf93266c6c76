//! Running INSERT and UPSERT.

use super::batch::Batch;
use super::write::{NewDocument, new_document};
use super::{Flow, Machine, Sink};
use crate::model::{Store, StoreMode};
use crate::query::plan::{Expr, Insert};
use crate::query::{Result, Value};

impl<'p> Machine<'p> {
    pub fn insert(&mut self, insert: &Insert, sink: Sink<'_, 'p>) -> Result<()> {
        let mut batch = Batch::new(&insert.target);
        let ended = self.insert_all(insert, &mut batch, sink);
        self.send_last(&mut batch, ended, sink)
    }

    fn insert_all(
        &mut self,
        insert: &Insert,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        if let (Expr::Subquery(select), false) = (&insert.rows, insert.reads_own_bucket) {
            let mut insert_row = |machine: &mut Machine<'p>, row: Value| {
                machine.insert_one(insert, new_document(&row)?, batch, sink)?;
                Ok(Flow::Go)
            };
            return self.query(&select.query, &mut insert_row).map(drop);
        }
        let mut held = self.budget.account();
        let rows = self.eval_held(&insert.rows, &mut held)?;
        let rows = rows.as_array().unwrap_or_default().iter();
        held.charge(2 * rows.len() * size_of::<NewDocument>())?;
        let rows = rows.map(new_document).collect::<Result<Vec<_>>>()?;
        (rows.into_iter()).try_for_each(|row| self.insert_one(insert, row, batch, sink))
    }

    fn insert_one(
        &mut self,
        insert: &Insert,
        new: NewDocument,
        batch: &mut Batch<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        let mode = if insert.overwrites {
            StoreMode::Set
        } else {
            StoreMode::Add
        };
        let store = Store {
            mode,
            keep_expiry: insert.preserves_expiry && new.ttl.is_none(),
            ..Store::default()
        };
        let mut write = self.creation(&new, store)?;
        // RETURNING may ask for the expiry that is kept, which only the old document has.
        if store.keep_expiry && insert.target.returning.is_some() {
            self.send(batch, sink)?;
            if self.fetch(batch.reading, &write.key)? {
                write.old = self.documents[insert.target.document].attributes;
            }
        }
        self.queue(batch, write, sink)
    }
}
