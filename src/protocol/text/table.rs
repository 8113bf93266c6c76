//! The table of text and meta commands. A verb is one row: its command, the shape of its line,
//! how it can be made quiet, and the right that it needs.

use super::collections::ManifestCommand;
use super::words::Words;
use crate::model::StoreMode;
use crate::model::access::Right;

/// As the most arguments: there is no limit.
pub const ANY: u8 = u8::MAX;

impl Row {
    /// Takes the verb from the start of a line. A few verbs are two words.
    #[inline(always)]
    #[rustfmt::skip]
    pub fn take(words: &mut Words) -> Option<Row> {
        use Right::{Admin, Login, Monitor, Open, Read, Write};
        use {BodyLength::*, ClassicCommand::*, ManifestCommand::*, Quiet::*, ServerCommand::*};
        use {MetaCommand as Meta, StoreMode as Mode};

        Some(match words.next()? {
            // Any number of keys follow.
            b"get"  => multiget(Multiget { with_cas: false, touches: false }, Read),
            b"gets" => multiget(Multiget { with_cas: true,  touches: false }, Read),
            b"gat"  => multiget(Multiget { with_cas: false, touches: true },  Write),
            b"gats" => multiget(Multiget { with_cas: true,  touches: true },  Write),

            // One key follows. The second column says where the length of a body is.
            b"set"     => classic(Store(Mode::Set),     Last,        ByNoreply, Right::Store),
            b"add"     => classic(Store(Mode::Add),     Last,        ByNoreply, Right::Store),
            b"replace" => classic(Store(Mode::Replace), Last,        ByNoreply, Right::Store),
            b"append"  => classic(Store(Mode::Append),  Last,        ByNoreply, Right::Store),
            b"prepend" => classic(Store(Mode::Prepend), Last,        ByNoreply, Right::Store),
            b"cas"     => classic(Cas,                  NextToLast,  ByNoreply, Right::Store),
            b"incr"    => classic(Increment,            NoBody,      ByNoreply, Write),
            b"decr"    => classic(Decrement,            NoBody,      ByNoreply, Write),
            b"delete"  => classic(Delete,               NoBody,      ByNoreply, Right::Store),
            b"touch"   => classic(Touch,                NoBody,      ByNoreply, Right::Store),
            b"mg"      => meta(Meta::Get,               NoBody,      ByFlag,    Read),
            b"ms"      => meta(Meta::Set,               FirstNumber, ByFlag,    Right::Store),
            b"md"      => meta(Meta::Delete,            NoBody,      ByFlag,    Right::Store),
            b"ma"      => meta(Meta::Arithmetic,        NoBody,      ByFlag,    Write),
            b"me"      => meta(Meta::Debug,             NoBody,      Never,     Read),

            // No key follows. The second column is the least and the most arguments.
            b"version"   => server(Version,   (0, ANY), Never,     Open),
            b"quit"      => server(Quit,      (0, 0),   Never,     Open),
            b"mn"        => server(MetaNoop,  (0, ANY), Never,     Login),
            b"help"      => server(Help,      (0, ANY), Never,     Login),
            b"keys"      => server(Keys,      (0, 2),   Never,     Read),
            b"types"     => server(Types,     (0, 2),   Never,     Read),
            b"counters"  => server(Counters,  (0, 3),   Never,     Read),
            b"catalog"   => server(Catalog,   (0, 0),   Never,     Read),
            b"verbosity" => server(Verbosity, (0, 1),   ByNoreply, Admin),
            b"flush_all" => server(FlushAll,  (0, 1),   ByNoreply, Admin),
            // Without a name after it, a word such as `create` is itself the name of a bucket.
            b"bucket" if has_two(*words) && words.take_if(b"create")
                         => server(CreateBucket, (1, 1),   Never, Admin),
            b"bucket" if has_two(*words) && words.take_if(b"drop")
                         => server(DropBucket,   (1, 1),   Never, Admin),
            b"bucket" if has_two(*words) && words.take_if(b"quota")
                         => server(SetQuota,     (2, 2),   Never, Admin),
            b"bucket" if has_two(*words) && words.take_if(b"retention")
                         => server(SetRetention, (2, 2),   Never, Admin),
            b"bucket" if has_two(*words) && words.take_if(b"maxttl")
                         => server(SetMaxTtl,    (2, 2),   Never, Admin),
            b"bucket" if has_two(*words) && words.take_if(b"flushing")
                         => server(AllowFlush,   (2, 2),   Never, Admin),
            b"bucket" if has_two(*words) && words.take_if(b"flush")
                         => server(FlushBucket,  (1, 1),   Never, Admin),
            b"bucket"    => server(Bucket,       (0, 1),   Never, Login),
            b"scope" if words.take_if(b"create")
                         => server(Manifest(CreateScope),      (1, 1), Never, Admin),
            b"scope" if words.take_if(b"drop")
                         => server(Manifest(DropScope),        (1, 1), Never, Admin),
            b"scope"     => server(Scopes,                     (0, 0), Never, Login),
            b"collection" if words.take_if(b"create")
                         => server(Manifest(CreateCollection), (1, 2), Never, Admin),
            b"collection" if words.take_if(b"drop")
                         => server(Manifest(DropCollection),   (1, 1), Never, Admin),
            b"collection" if words.take_if(b"maxttl")
                         => server(Manifest(SetCollectionTtl), (2, 2), Never, Admin),
            b"collection" => server(Collections,               (0, 0), Never, Login),
            b"compact" if words.take_if(b"status")
                         => server(CompactionStatus, (0, 1), Never, Monitor),
            b"compact"   => server(Compact,      (0, 0),   Never, Admin),
            b"cluster" if words.take_if(b"remove")
                         => server(RemoveNode,   (1, 1),   Never, Admin),
            b"cluster" if words.take_if(b"recover")
                         => server(RecoverCluster, (0, 1), Never, Admin),
            b"cluster"   => server(ClusterStatus, (0, 0),  Never, Monitor),
            b"users"     => server(ListUsers,    (0, 1),   Never, Admin),
            b"user"      => server(ChangeUser,   (1, ANY), Never, Login),
            b"stats" if words.take_if(b"cachedump")
                         => server(Cachedump,    (0, ANY), Never, Read),
            b"stats"     => server(Stats,        (0, 1),   Never, Login),
            b"lru_crawler" if words.take_if(b"metadump")
                         => server(Metadump,     (1, 1),   Never, Read),
            b"lru_crawler" if words.take_if(b"mgdump")
                         => server(Mgdump,       (1, 1),   Never, Read),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Row {
    pub form: Form,
    pub quiet: Quiet,
    pub right: Right,
}

/// A command, with the shape of its line.
#[derive(Clone, Copy)]
pub enum Form {
    Multiget(Multiget),
    OnItem(ItemCommand, BodyLength),
    /// With the least and the most arguments that it takes.
    OnServer(ServerCommand, (u8, u8)),
}

/// How a client asks for no reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quiet {
    Never,
    /// A final `noreply` hides every reply.
    ByNoreply,
    /// The flag `q` hides the usual reply.
    ByFlag,
}

/// Which word after the key is the length of the body that follows the line.
#[derive(Clone, Copy)]
pub enum BodyLength {
    NoBody,
    Last,
    NextToLast,
    FirstNumber,
}

#[derive(Clone, Copy)]
pub struct Multiget {
    pub with_cas: bool,
    /// Whether an expiry comes before the keys.
    pub touches: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemCommand {
    Classic(ClassicCommand),
    Meta(MetaCommand),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClassicCommand {
    Store(StoreMode),
    Cas,
    Increment,
    Decrement,
    Delete,
    Touch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetaCommand {
    Get,
    Set,
    Delete,
    Arithmetic,
    Debug,
}

/// The commands that are about the connection, a bucket or the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerCommand {
    Version,
    Quit,
    MetaNoop,
    Help,
    Keys,
    Types,
    Counters,
    Catalog,
    Verbosity,
    FlushAll,
    CreateBucket,
    DropBucket,
    SetQuota,
    SetRetention,
    SetMaxTtl,
    AllowFlush,
    FlushBucket,
    Scopes,
    Collections,
    Manifest(ManifestCommand),
    Compact,
    CompactionStatus,
    Bucket,
    ClusterStatus,
    RemoveNode,
    RecoverCluster,
    ListUsers,
    ChangeUser,
    Cachedump,
    Stats,
    Metadump,
    Mgdump,
}

fn has_two(mut words: Words) -> bool {
    words.nth(1).is_some()
}

const fn multiget(multiget: Multiget, right: Right) -> Row {
    let (form, quiet) = (Form::Multiget(multiget), Quiet::Never);
    Row { form, quiet, right }
}

const fn classic(command: ClassicCommand, body: BodyLength, quiet: Quiet, right: Right) -> Row {
    let form = Form::OnItem(ItemCommand::Classic(command), body);
    Row { form, quiet, right }
}

const fn meta(command: MetaCommand, body: BodyLength, quiet: Quiet, right: Right) -> Row {
    let form = Form::OnItem(ItemCommand::Meta(command), body);
    Row { form, quiet, right }
}

const fn server(command: ServerCommand, arguments: (u8, u8), quiet: Quiet, right: Right) -> Row {
    let form = Form::OnServer(command, arguments);
    Row { form, quiet, right }
}
