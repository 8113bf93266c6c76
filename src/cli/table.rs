//! Plain columns under a heading.

use std::ops::Range;

use comfy_table::{CellAlignment, Table, presets};

use crate::client::display::printable;

/// The columns in `figures` are aligned on the right.
pub fn table<const N: usize>(
    heading: [&str; N],
    figures: Range<usize>,
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(heading)
        .add_rows(rows.map(|row| row.map(|cell| printable(&cell))));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if figures.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}
