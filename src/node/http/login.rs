//! Who sent a request.

/// The name of the user whom the guard admitted. It is empty on a server that has no users.
#[derive(Clone, Default)]
pub struct Login(pub Vec<u8>);
