//! The table of binary commands. An opcode is one row: its command, the shape of its packet,
//! whether it is quiet, and the right that it needs.

use super::wire::{Header, Opcode};
use crate::model::access::Right;
use crate::model::totals::MAX_GROUP_KEY;
use crate::model::{MAX_KEY_LEN, MAX_PATH_LEN, StoreMode};
use crate::protocol::kept;
use crate::protocol::login::MAX_LOGIN_LEN;

/// The longest value of a request that describes a scan or names a collection.
const MAX_DESCRIPTION: usize = 4096;

#[rustfmt::skip]
const fn row(opcode: Opcode) -> Row {
    use Right::{Admin, Enter, Login, Open, Read, Write};
    use {ItemCommand::*, KeyShape::*, ServerCommand::*, ValueShape::*};
    use {Opcode as Op, StoreMode as Mode};
    const LOUD: bool = false;
    const QUIET: bool = true;
    const PATCH_EXTRAS: &[u8] = &[0, 1, 4, 5, 8, 9];
    const LOGIN: ValueShape = Bytes(0, MAX_LOGIN_LEN);
    const DESCRIPTION: ValueShape = Bytes(1, MAX_DESCRIPTION);
    const GROUP_KEY: ValueShape = Bytes(0, MAX_GROUP_KEY + 1);
    const GROUPS: ValueShape = Bytes(1, kept::MAX_ADDED_BYTES);

    match opcode {
        // An item's row: command, lengths of extras, value, quiet, right. Its key is required.
        Op::Get          => item(Get,                  &[0],          NoValue,  LOUD,  Read),
        Op::GetQ         => item(Get,                  &[0],          NoValue,  QUIET, Read),
        Op::GetK         => item(GetWithKey,           &[0],          NoValue,  LOUD,  Read),
        Op::GetKQ        => item(GetWithKey,           &[0],          NoValue,  QUIET, Read),
        Op::GetReplica   => item(GetReplica,           &[0],          NoValue,  LOUD,  Read),
        Op::GetMeta      => item(GetMeta,              &[0, 1],       NoValue,  LOUD,  Read),
        Op::SubdocLookup => item(SubdocLookup,         &[0, 1],       AnyValue, LOUD,  Read),
        Op::SubdocMutate => item(SubdocMutate,         PATCH_EXTRAS,  AnyValue, LOUD,  Write),
        Op::Set          => item(Store(Mode::Set),     &[8],          AnyValue, LOUD,  Right::Store),
        Op::SetQ         => item(Store(Mode::Set),     &[8],          AnyValue, QUIET, Right::Store),
        Op::Add          => item(Store(Mode::Add),     &[8],          AnyValue, LOUD,  Right::Store),
        Op::AddQ         => item(Store(Mode::Add),     &[8],          AnyValue, QUIET, Right::Store),
        Op::Replace      => item(Store(Mode::Replace), &[8],          AnyValue, LOUD,  Right::Store),
        Op::ReplaceQ     => item(Store(Mode::Replace), &[8],          AnyValue, QUIET, Right::Store),
        Op::Append       => item(Store(Mode::Append),  &[0],          AnyValue, LOUD,  Right::Store),
        Op::AppendQ      => item(Store(Mode::Append),  &[0],          AnyValue, QUIET, Right::Store),
        Op::Prepend      => item(Store(Mode::Prepend), &[0],          AnyValue, LOUD,  Right::Store),
        Op::PrependQ     => item(Store(Mode::Prepend), &[0],          AnyValue, QUIET, Right::Store),
        Op::AppendEvents => item(AppendEvents,         &[4, 20],      AnyValue, LOUD,  Right::Store),
        Op::Increment    => item(Increment,            &[20],         NoValue,  LOUD,  Write),
        Op::IncrementQ   => item(Increment,            &[20],         NoValue,  QUIET, Write),
        Op::Decrement    => item(Decrement,            &[20],         NoValue,  LOUD,  Write),
        Op::DecrementQ   => item(Decrement,            &[20],         NoValue,  QUIET, Write),
        Op::Delete       => item(Delete,               &[0],          NoValue,  LOUD,  Right::Store),
        Op::DeleteQ      => item(Delete,               &[0],          NoValue,  QUIET, Right::Store),
        Op::Touch        => item(Touch,                &[4],          NoValue,  LOUD,  Right::Store),
        Op::Gat          => item(GetAndTouch,          &[4],          NoValue,  LOUD,  Write),
        Op::GatQ         => item(GetAndTouch,          &[4],          NoValue,  QUIET, Write),
        Op::GatK         => item(GetAndTouchWithKey,   &[4],          NoValue,  LOUD,  Write),
        Op::GatKQ        => item(GetAndTouchWithKey,   &[4],          NoValue,  QUIET, Write),
        Op::GetAndLock   => item(GetAndLock,           &[0, 4],       NoValue,  LOUD,  Write),
        Op::Unlock       => item(Unlock,               &[0],          NoValue,  LOUD,  Write),

        // The server's rows: command, lengths of extras, key, value, quiet, right.
        Op::Version       => server(Version,       &[0],     NoKey,    NoValue,     LOUD,  Open),
        Op::Quit          => server(Quit,          &[0],     NoKey,    NoValue,     LOUD,  Open),
        Op::QuitQ         => server(Quit,          &[0],     NoKey,    NoValue,     QUIET, Open),
        Op::Hello         => server(Hello,         &[0],     MaybeKey, LOGIN,       LOUD,  Open),
        Op::ErrorMap      => server(ErrorMap,      &[0],     NoKey,    Bytes(2, 2), LOUD,  Open),
        Op::SaslListMechanisms
                          => server(SaslList,      &[0],     NoKey,    NoValue,     LOUD,  Open),
        Op::SaslAuth      => server(SaslAuth,      &[0],     Key,      LOGIN,       LOUD,  Open),
        Op::SaslStep      => server(SaslStep,      &[0],     Key,      LOGIN,       LOUD,  Open),
        Op::Noop          => server(Noop,          &[0],     NoKey,    NoValue,     LOUD,  Login),
        Op::Stat          => server(Stats,         &[0],     MaybeKey, NoValue,     LOUD,  Login),
        Op::SelectBucket  => server(SelectBucket,  &[0],     Path,     NoValue,     LOUD,  Login),
        Op::ClusterConfig => server(ClusterConfig, &[0, 16], NoKey,    NoValue,     LOUD,  Login),
        Op::Manifest      => server(Manifest,      &[0],     NoKey,    NoValue,     LOUD,  Enter),
        Op::CollectionId  => server(CollectionId,  &[0],     NoKey,    DESCRIPTION, LOUD,  Enter),
        Op::Observe       => server(Observe,       &[0],     NoKey,    Bytes(8, 8), LOUD,  Enter),
        Op::ScanCreate    => server(SCAN_CREATE,   &[0],     NoKey,    DESCRIPTION, LOUD,  Read),
        Op::ScanContinue  => server(SCAN_CONTINUE, &[28],    NoKey,    NoValue,     LOUD,  Read),
        Op::ScanCancel    => server(SCAN_CANCEL,   &[16],    NoKey,    NoValue,     LOUD,  Enter),
        Op::ReadKept      => server(ReadKept,      &[0],     Key,      GROUP_KEY,   LOUD,  Read),
        Op::AddKept       => server(AddKept,       &[0],     Key,      GROUPS,      LOUD,  Admin),
        Op::Flush         => server(Flush,         &[0, 4],  NoKey,    NoValue,     LOUD,  Admin),
        Op::FlushQ        => server(Flush,         &[0, 4],  NoKey,    NoValue,     QUIET, Admin),
    }
}

#[derive(Clone, Copy)]
pub struct Row {
    pub command: Command,
    /// A quiet read keeps silent about a miss, and any other quiet command about success.
    pub is_quiet: bool,
    pub right: Right,
    /// Bit `n` is set if the extras may be `n` bytes long.
    extras_lens: u32,
    /// The least and the most.
    key_lens: (u16, u16),
    value_lens: (u32, u32),
}

#[derive(Clone, Copy)]
pub enum Command {
    OnItem(ItemCommand),
    OnServer(ServerCommand),
}

/// The commands that are about the item that their key names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemCommand {
    Get,
    GetWithKey,
    GetReplica,
    GetMeta,
    Store(StoreMode),
    AppendEvents,
    Increment,
    Decrement,
    Delete,
    Touch,
    GetAndTouch,
    GetAndTouchWithKey,
    GetAndLock,
    Unlock,
    SubdocLookup,
    SubdocMutate,
}

/// The commands that are about the connection, a bucket or the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerCommand {
    Version,
    Quit,
    Hello,
    ErrorMap,
    SaslList,
    SaslAuth,
    SaslStep,
    Noop,
    Stats,
    SelectBucket,
    ClusterConfig,
    Manifest,
    CollectionId,
    Observe,
    Scan(ScanCommand),
    ReadKept,
    AddKept,
    Flush,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanCommand {
    Create,
    Continue,
    Cancel,
}

const SCAN_CREATE: ServerCommand = ServerCommand::Scan(ScanCommand::Create);
const SCAN_CONTINUE: ServerCommand = ServerCommand::Scan(ScanCommand::Continue);
const SCAN_CANCEL: ServerCommand = ServerCommand::Scan(ScanCommand::Cancel);

enum KeyShape {
    NoKey,
    MaybeKey,
    Key,
    /// A bucket's name, or a collection's path.
    Path,
}

enum ValueShape {
    NoValue,
    /// The least and the most.
    Bytes(usize, usize),
    /// The server's limit on values applies instead, and has an error of its own.
    AnyValue,
}

/// The rows by opcode, built while compiling, so that finding one is a single load.
static ROWS: [Option<Row>; 256] = {
    let (mut rows, mut byte) = ([None; 256], 0);
    while byte < rows.len() {
        if let Some(opcode) = Opcode::from_repr(byte as u8) {
            rows[byte] = Some(row(opcode));
        }
        byte += 1;
    }
    rows
};

impl Row {
    #[inline(always)]
    pub fn of(opcode: u8) -> Option<&'static Row> {
        ROWS[usize::from(opcode)].as_ref()
    }

    /// Whether a packet's parts are the ones that this row takes.
    #[inline(always)]
    pub fn fits(&self, header: &Header, value_len: usize) -> bool {
        self.extras_lens.unbounded_shr(header.extras_len.into()) & 1 == 1
            && (self.key_lens.0..=self.key_lens.1).contains(&header.key_len)
            && (self.value_lens.0 as usize..=self.value_lens.1 as usize).contains(&value_len)
    }

    const fn new(
        command: Command,
        (mut extras, key, value): (&[u8], KeyShape, ValueShape),
        is_quiet: bool,
        right: Right,
    ) -> Row {
        let mut extras_lens = 0;
        while let [len, rest @ ..] = extras {
            extras_lens |= 1 << *len;
            extras = rest;
        }
        Row {
            command,
            is_quiet,
            right,
            extras_lens,
            key_lens: match key {
                KeyShape::NoKey => (0, 0),
                KeyShape::MaybeKey => (0, MAX_KEY_LEN as u16),
                KeyShape::Key => (1, MAX_KEY_LEN as u16),
                KeyShape::Path => (1, MAX_PATH_LEN as u16),
            },
            value_lens: match value {
                ValueShape::NoValue => (0, 0),
                ValueShape::Bytes(least, most) => (least as u32, most as u32),
                ValueShape::AnyValue => (0, u32::MAX),
            },
        }
    }
}

const fn item(
    command: ItemCommand,
    extras: &[u8],
    value: ValueShape,
    is_quiet: bool,
    right: Right,
) -> Row {
    let shape = (extras, KeyShape::Key, value);
    Row::new(Command::OnItem(command), shape, is_quiet, right)
}

const fn server(
    command: ServerCommand,
    extras: &[u8],
    key: KeyShape,
    value: ValueShape,
    is_quiet: bool,
    right: Right,
) -> Row {
    Row::new(
        Command::OnServer(command),
        (extras, key, value),
        is_quiet,
        right,
    )
}
