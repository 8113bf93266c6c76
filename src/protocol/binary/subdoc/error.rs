//! How a sub-document request, or one of its specs, can fail.

use crate::engine::Exhausted;
use crate::engine::subdoc::{Failure, Fault, PatchError};
use crate::model::{Attempt, Halt};
use crate::protocol::binary::reply::Reply;
use crate::protocol::binary::wire::Status;

/// Why a whole request failed.
pub enum Error {
    Request(Status, &'static str),
    Item(Halt),
    Spec(Failure),
    NoRoom(Exhausted),
}

pub const MALFORMED: Error = Error::Request(Status::Invalid, "malformed sub-document request");
pub const BAD_SPECS: Error = Error::Request(
    Status::BadSpecs,
    "too few or too many specs, or one that does not belong",
);
pub const BAD_NAME: Error = Error::Request(
    Status::BadXattrName,
    "an attribute's name has 1 to 15 bytes, and starts with no punctuation but _ or $",
);
pub const UNKNOWN_FLAG: Error = Error::Request(
    Status::NotSupported,
    "a flag of the request or of a spec is not supported",
);

impl From<PatchError> for Error {
    fn from(error: PatchError) -> Error {
        match error {
            PatchError::Spec(failure) => Error::Spec(failure),
            PatchError::NoRoom(exhausted) => Error::NoRoom(exhausted),
        }
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Error {
        Error::Item(halt)
    }
}

impl Error {
    /// Answers the errors particular to sub-documents, and passes on those that any command can meet.
    pub fn report(self, reply: &mut Reply) -> Attempt<()> {
        match self {
            Error::Item(halt) => return Err(halt),
            Error::Request(status, message) => reply.error(status, message),
            Error::NoRoom(exhausted) => {
                let message = format!("no memory for a copy of the document: {exhausted}");
                reply.error(Status::TemporaryFailure, &message);
            }
            Error::Spec(failure) if failure.fault == Fault::ValueOnTombstone => {
                reply.error(Status::ValueOnTombstone, "a tombstone cannot have a value");
            }
            Error::Spec(Failure { index, fault }) => {
                let [high, low] = status_of(fault).to_be_bytes();
                reply.packet(Status::SpecFailed, 0, b"", &[index as u8, high, low]);
            }
        }
        Ok(())
    }
}

/// A status that Couchbase's SDK does not know would abort its process.
pub fn status_of(fault: Fault) -> u16 {
    match fault {
        Fault::PathNotFound => 0xc0,
        Fault::PathMismatch => 0xc1,
        Fault::PathInvalid => 0xc2,
        Fault::PathTooDeep => 0xc3,
        Fault::DocumentTooDeep => 0xc4,
        Fault::ValueInvalid => 0xc5,
        Fault::NotJson => 0xc6,
        Fault::NumberTooBig => 0xc7,
        Fault::DeltaInvalid => 0xc8,
        Fault::PathExists => 0xc9,
        Fault::ValueTooDeep => 0xca,
        Fault::UnknownVirtual => 0xd1,
        Fault::UnknownMacro => 0xd5,
        Fault::ValueOnTombstone => Status::ValueOnTombstone as u16,
    }
}
