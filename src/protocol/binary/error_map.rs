//! The error map, from which Couchbase's clients learn how to treat each status.

use serde_json::{Map, json};
use strum::VariantArray;

use super::reply::Reply;
use super::wire::Status;

/// Of the map's format. The first differs only in having fewer attributes, none of them used here.
const LATEST_VERSION: u16 = 2;
/// Clients keep the map with the highest, so it must grow when an entry changes.
const REVISION: u16 = 1;

/// `asked` is the highest version that the client reads.
pub fn answer(asked: &[u8], reply: &mut Reply) {
    let version = asked.try_into().map_or(0, u16::from_be_bytes);
    if version == 0 {
        return reply.error(Status::Invalid, "the first version is 1");
    }
    let entry = |&status: &Status| {
        let (name, description, attributes) = describe(status);
        let entry = json!({ "name": name, "desc": description, "attrs": attributes });
        (format!("{:x}", status as u16), entry)
    };
    let map = json!({
        "version": version.min(LATEST_VERSION),
        "revision": REVISION,
        "errors": Map::from_iter(Status::VARIANTS.iter().map(entry)),
    });
    reply.success(0, map.to_string().as_bytes());
}

/// Its name in Couchbase, what it means here, and its attributes.
///
/// Clients send a request again, even an increment, after a status that has `temp`, `item-locked` or
/// any attribute about retrying. Those belong only on one that promises that nothing was changed.
#[rustfmt::skip]
fn describe(status: Status) -> (&'static str, &'static str, &'static [&'static str]) {
    use Status::*;
    const ITEM: &[&str] = &["item-only"];
    const INPUT: &[&str] = &["invalid-input"];
    const PATHS: &[&str] = &["subdoc", "item-only"];
    const SPECIAL: &[&str] = &["special-handling"];
    match status {
        Success              => ("SUCCESS", "Done", &["success"]),
        NotFound             => ("KEY_ENOENT", "No item has that key", ITEM),
        Exists               => ("KEY_EEXISTS", "The key exists, or its CAS has changed", ITEM),
        TooLarge             => ("E2BIG", "The value is too large", INPUT),
        Invalid              => ("EINVAL", "The request is not valid", INPUT),
        NotStored            => ("NOT_STORED", "There is no item to add to", ITEM),
        NotANumber           => ("DELTA_BADVAL", "The item is not a counter", ITEM),
        NoBucket             => ("NO_BUCKET", "The bucket has been dropped", &[]),
        Locked               => ("LOCKED", "The item is locked", &["item-locked", "item-only", "retry-now"]),
        NotLocked            => ("NOT_LOCKED", "The item is not locked", ITEM),
        AuthError            => ("AUTH_ERROR", "The login failed, or this is not allowed", &["auth"]),
        AuthContinue         => ("AUTH_CONTINUE", "The login needs another step", SPECIAL),
        NoAccess             => ("EACCESS", "The user lacks the right, or there is no such bucket", &["auth"]),
        OverQuota            => ("SCOPE_SIZE_LIMIT_EXCEEDED", "The bucket has reached its quota", &[]),
        UnknownCommand       => ("UNKNOWN_COMMAND", "There is no such command", &["support"]),
        OutOfMemory          => ("ENOMEM", "The memory or the disk is full", &[]),
        NotSupported         => ("NOT_SUPPORTED", "That is not supported", &["support"]),
        Internal             => ("EINTERNAL", "A file cannot be read", &["internal"]),
        TemporaryFailure     => ("ETMPFAIL", "Nothing was done; try again", &["temp", "retry-now"]),
        NoCollection         => ("UNKNOWN_COLLECTION", "There is no such collection", ITEM),
        NoScope              => ("UNKNOWN_SCOPE", "There is no such scope", ITEM),
        BadDurabilityLevel   => ("DurabilityInvalidLevel", "There is no such level", INPUT),
        DurabilityImpossible => ("DurabilityImpossible", "There are too few copies, or no disk", ITEM),
        OutcomeUnknown       => ("SyncWriteAmbiguous", "The change may have been made", ITEM),
        ScanMore             => ("RangeScanMore", "The scan has more items", &["success"]),
        ScanComplete         => ("RangeScanComplete", "The scan has ended", &["success"]),
        BadSpecs             => ("SUBDOC_INVALID_COMBO", "Those operations do not go together", PATHS),
        SpecFailed           => ("SUBDOC_MULTI_PATH_FAILURE", "An operation on a path failed", PATHS),
        BadXattrName         => ("XATTR_EINVAL", "No attribute can have that name", INPUT),
        SuccessOnTombstone   => ("SUBDOC_SUCCESS_DELETED", "Done, on a tombstone", &["success", "subdoc", "item-deleted"]),
        BadXattrFlags        => ("SUBDOC_XATTR_INVALID_FLAG_COMBO", "Those flags do not go together", PATHS),
        UnknownMacro         => ("SUBDOC_XATTR_UNKNOWN_MACRO", "There is no such macro", PATHS),
        XattrIsVirtual       => ("SUBDOC_XATTR_CANT_MODIFY_VATTR", "A virtual attribute cannot be changed", PATHS),
        SpecFailedOnTombstone
                             => ("SUBDOC_MULTI_PATH_FAILURE_DELETED", "An operation on a tombstone's path failed", PATHS),
        BadXattrOrder        => ("SUBDOC_INVALID_XATTR_ORDER", "The operations on attributes must come first", PATHS),
        ValueOnTombstone     => ("SUBDOC_DELETED_DOCUMENT_CANT_HAVE_VALUE", "A tombstone cannot have a value", PATHS),
    }
}
