//! PREPARE and EXECUTE. A plan depends on its parameters' values, so only a statement's text is kept.
//!
//! Couchbase's SDKs send a name to any node, also after a restart, and Python's hangs if that is
//! unknown. So the name that PREPARE returns holds the text itself, in base64 between brackets.

use std::borrow::Cow;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};

use super::plan::{Binder, Expr};
use super::syntax::{self, Prepare};
use super::value::Object;
use super::{Budget, Code, Error, QueryRequest, Result, Source, Value, table_entry};

pub enum Resolved<'r> {
    /// A statement that is neither PREPARE nor EXECUTE.
    Run(Cow<'r, QueryRequest>),
    Answer(Value),
}

/// `check` is given the place in the request's text where a statement that is prepared starts.
pub fn resolve<'r>(
    source: &Source,
    request: &'r QueryRequest,
    budget: &Budget,
    check: impl FnOnce(usize) -> Result<()>,
) -> Result<Resolved<'r>> {
    if syntax::is_execute(&request.statement) {
        return execute(source, request, budget).map(|it| Resolved::Run(Cow::Owned(it)));
    }
    let Some(prepare) = Prepare::of(&request.statement) else {
        return Ok(Resolved::Run(Cow::Borrowed(request)));
    };
    if prepare.name.is_some() || !request.runs_prepared {
        budget.charged_during(|| check(prepare.start))?;
    }
    let text = &request.statement[prepare.start..];
    if let Some(name) = &prepare.name {
        if request.read_only {
            let message = "The request is read-only, so it cannot name a statement; use POST";
            return Err(Error::new(Code::ReadOnly, message));
        }
        let context = request.context.as_deref();
        (request.names).give((context, name), text, prepare.is_forced)?;
    }
    if request.runs_prepared {
        return (request.with_text(text, budget)).map(|it| Resolved::Run(Cow::Owned(it)));
    }
    budget.charge(request.statement.len())?;
    Ok(Resolved::Answer(Value::from(Object::from_iter([
        ("name", full_name(&prepare, text, budget)?.into()),
        ("text", request.statement.as_str().into()),
        // Older SDKs look for it, and only send it back.
        ("encoded_plan", "".into()),
    ]))))
}

fn full_name(prepare: &Prepare, text: &str, budget: &Budget) -> Result<String> {
    // Base64 is a third longer, and is copied on its way into the reply.
    budget.charge(4 * text.len())?;
    let given = prepare.name.as_deref().unwrap_or_default();
    Ok(format!("[{}]{given}", BASE64.encode(text)))
}

fn execute(source: &Source, request: &QueryRequest, budget: &Budget) -> Result<QueryRequest> {
    let execute = syntax::parse_execute(&request.statement, budget)?;
    // An application can send EXECUTE through Python's SDK, which 4040 would hang.
    let text = request.text_named(&execute.name, Code::PreparedName, budget)?;
    let mut resolved = request.with_text(&text, budget)?;
    let Some(using) = &execute.using else {
        return Ok(resolved);
    };
    if !request.named.is_empty() || !request.positional.is_empty() {
        let message = "EXECUTE cannot have both USING and the request's parameters";
        return Err(Error::new(Code::BadRequest, message));
    }
    match Binder::new(source, request, budget).expr(using)? {
        Expr::Constant(Value::Array(items)) => resolved.positional = items.to_vec(),
        Expr::Constant(Value::Object(members)) => {
            let bare = |name: &str| name.trim_start_matches(['$', '@']).to_owned();
            (resolved.named)
                .extend((members.iter()).map(|(name, value)| (bare(name), value.clone())));
        }
        _ => {
            return Err(Error::semantic(
                "USING takes an array or an object of literal values",
            ));
        }
    }
    Ok(resolved)
}

impl QueryRequest {
    /// Makes it a request for the statement that has this name.
    pub fn select_prepared(&mut self, name: &str, budget: &Budget) -> Result<()> {
        self.statement = self.text_named(name, Code::NoSuchPrepared, budget)?;
        Ok(())
    }

    /// The name of the statement that it prepares and also runs, if it does.
    pub fn prepared_name(&self, budget: &Budget) -> Result<Option<String>> {
        let prepare = Prepare::of(&self.statement).filter(|_| self.runs_prepared);
        (prepare.map(|it| full_name(&it, &self.statement[it.start..], budget))).transpose()
    }

    /// The length of the text that it runs, which for EXECUTE could be any.
    pub fn longest_text(&self) -> usize {
        match syntax::is_execute(&self.statement) {
            true => usize::MAX,
            false => self.statement.len(),
        }
    }

    fn text_named(&self, name: &str, if_unknown: Code, budget: &Budget) -> Result<String> {
        let (encoded, given) = (name.strip_prefix('['))
            .and_then(|rest| rest.split_once(']'))
            .unwrap_or(("", name));
        budget.charge(encoded.len())?;
        let decoded = BASE64.decode(encoded).ok().filter(|text| !text.is_empty());
        if let Some(text) = decoded.and_then(|text| String::from_utf8(text).ok()) {
            return Ok(text);
        }
        let text = self.names.find(self.context.as_deref(), given);
        let text = text.ok_or_else(|| {
            let message =
                format!("No such prepared statement: {name:.80}; prepare it on this server");
            Error::new(if_unknown, message)
        })?;
        budget.charge(text.len()).map(|()| (*text).to_owned())
    }

    fn with_text(&self, text: &str, budget: &Budget) -> Result<QueryRequest> {
        let names = (self.named.keys()).map(|name| table_entry::<(String, Value)>() + name.len());
        let texts = self.statement.len() + text.len();
        budget.charge(texts + names.sum::<usize>() + size_of_val(&self.positional[..]))?;
        Ok(QueryRequest {
            statement: text.to_owned(),
            ..self.clone()
        })
    }
}
