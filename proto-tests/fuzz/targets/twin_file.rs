//! Whatever the first of two twin files holds, a read gives that if it is intact, or else the spare.
//! The users, a node's identity and the manifests are each the same once they are written again.

use tallyd::cluster::Identity;
use tallyd::cluster::command::encode;
use tallyd::model::access::{PasswordHash, Role, User, UserChange, UserOrder, Users};
use tallyd::model::{ManifestChange, Manifests, MaxTtl};
use tallyd::storage::log::Disk;
use tallyd::storage::twin_file::USERS_FILE;

use super::peer;
use super::shared::{recoded, roomy_disk};

pub fn users() -> Users {
    let user = User {
        name: "ann".into(),
        full_name: Some("Ann".into()),
        roles: vec![Role::admin(), "reader:b:s".parse().unwrap()],
        password_hash: PasswordHash::from_bytes(vec![0; 264]).unwrap(),
    };
    let order = UserOrder {
        change: UserChange::Add(user),
        has_other_admin: false,
        entropy: [1; 32],
    };
    Users::default().after(order).unwrap()
}

fn file_of(content: &[u8]) -> Vec<u8> {
    let header = [content.len() as u32, crc32fast::hash(content)].map(u32::to_le_bytes);
    [b"tallyus1", header.as_flattened(), content].concat()
}

pub fn check(input: &[u8]) -> bool {
    let (disk, spare) = (roomy_disk(), users());
    USERS_FILE.write(&disk, &spare).unwrap();
    let read_with = |first: &[u8]| {
        disk.create("users").unwrap().write(0, first).unwrap();
        USERS_FILE.read::<Users>(&disk).ok().map(Option::unwrap)
    };
    let (file, users) = (file_of(input), recoded::<Users>(input));
    assert_eq!(read_with(&file).as_ref().map(encode), users);
    assert_eq!(read_with(&file[..file.len() - 1]).as_ref(), Some(&spare));
    // A write mends whatever is there.
    read_with(&[b"tallyus1", input].concat());
    USERS_FILE.write(&disk, &Users::default()).unwrap();
    assert_eq!(USERS_FILE.read(&disk).unwrap(), Some(Users::default()));
    [
        users,
        recoded::<Identity>(input),
        recoded::<Manifests>(input),
    ]
    .iter()
    .any(Option::is_some)
}

pub fn manifests() -> Manifests {
    let changes = [
        ManifestChange::CreateScope("b:s".into()),
        ManifestChange::CreateCollection("b:s:c".into(), MaxTtl::Unlimited),
        ManifestChange::DeferIndex("b:s:c".into(), "i".into(), "CREATE INDEX i ON c(n)".into()),
    ];
    (changes.iter()).fold(Manifests::default(), |all, it| all.after(it).unwrap())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let identity = encode(&(7u64, 1u64, true, peer::catalog()));
    vec![encode(&users()), manifests().encode(), identity]
}
