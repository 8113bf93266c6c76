//! The parameters in a request's URL.

use super::problem::Problem;
use crate::model::event_key::EventType;
use crate::node::http::form;

/// The value of each of `names`. An empty one counts as absent. Any other name is refused, since a
/// misspelt `time_field` would otherwise file every event under the wrong hour.
pub fn read<const N: usize>(
    query: Option<String>,
    names: [&str; N],
) -> Result<[Option<String>; N], Problem> {
    let mut values = [const { None }; N];
    for [name, value] in form::pairs(query.unwrap_or_default().as_bytes()) {
        let name = String::from_utf8_lossy(&name);
        let Some(place) = names.iter().position(|known| *known == name) else {
            let known = names.join(", ");
            let message = format!("there is no parameter {name:?}; this path takes {known}");
            return Err(Problem::bad_request(message));
        };
        let bad = |why| Problem::bad_request(format!("the parameter {name} {why}"));
        let value = String::from_utf8(value).map_err(|_| bad("is not UTF-8"))?;
        if !value.is_empty() && values[place].replace(value).is_some() {
            return Err(bad("is given twice"));
        }
    }
    Ok(values)
}

pub fn event_type(name: Option<String>) -> Result<Option<EventType>, Problem> {
    (name.map(|name| name.parse()).transpose()).map_err(Problem::bad_request)
}
