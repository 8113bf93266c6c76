//! Any message that decodes is the same once it has been encoded again. A link delivers it alike in
//! one frame and in pieces, and delivers nothing of a frame that is cut short.
//!
//! The input is tried as a request, a response, a greeting and a whole stream.

use std::cell::RefCell;
use std::io::Cursor;

use tallyd::cluster::Stream;
use tallyd::cluster::catalog::{Catalog, Change, Decision, NodeInfo, SchemaChange};
use tallyd::cluster::command::{Batch, Motion, Outcomes, Proposal, Task, encode};
use tallyd::cluster::copy::Piece;
use tallyd::cluster::net::{
    Answer, Greeting, Hello, Intent, LEVELS, Link, Page, Question, Report, Request, Response, Walk,
    greet,
};
use tallyd::model::totals::{Groups, Rows};
use tallyd::model::{Hours, ManifestChange, Refusal, Selection};
use tokio::io::{join, sink};

use super::shared::{NOW, pieces, recoded};
use super::{cold, commands, twin_file};

// The kinds of frame.
const REQUEST: u8 = 0;
const RESPONSE: u8 = 1;
const PIECE: u8 = 2;
/// The number that a link gives its first call.
const FIRST_CALL: u8 = 1;

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

fn in_pieces(body: &[u8]) -> Vec<u8> {
    let piece = |bytes, is_last| framed(&encode(&(PIECE, bytes, is_last)));
    let most = pieces(body).flat_map(|bytes| piece(bytes, false));
    most.chain(piece(&[], true)).collect()
}

fn stream(bytes: &[u8]) -> Box<dyn Stream> {
    Box::new(join(Cursor::new(bytes.to_vec()), sink()))
}

/// The requests in `bytes`, and then any response to a call.
async fn delivered(bytes: &[u8]) -> Vec<Vec<u8>> {
    let (link, messages) = (Link::new(0), RefCell::new(Vec::new()));
    let serve = |request, _| messages.borrow_mut().push(encode(&request));
    let (response, ()) = tokio::join!(link.call(&Request::Catalog), link.run(stream(bytes), serve));
    let mut messages = messages.into_inner();
    messages.extend(response.ok().as_ref().map(encode));
    messages
}

async fn greeted(bytes: &[u8]) -> Option<Vec<u8>> {
    let ours = hello(Catalog::default());
    match greet(&mut stream(bytes), &LEVELS, &ours).await.ok()? {
        Greeting::Hello(theirs) => Some(encode(&theirs)),
        Greeting::OtherRelease => None,
    }
}

async fn check(input: &[u8]) -> bool {
    delivered(input).await;
    greeted(input).await;
    let hello = recoded::<Hello>(input);
    assert_eq!(
        greeted(&[framed(&encode(&LEVELS)), framed(input)].concat()).await,
        hello
    );
    let (request, response) = (recoded::<Request>(input), recoded::<Response>(input));
    let is_valid = hello.is_some() || request.is_some() || response.is_some();
    for (kind, expected) in [(REQUEST, request), (RESPONSE, response)] {
        let body = [&[kind, FIRST_CALL], input].concat();
        for bytes in [framed(&body), in_pieces(&body)] {
            assert_eq!(delivered(&bytes).await, expected.as_slice());
            assert!(delivered(&bytes[..bytes.len() - 1]).await.is_empty());
        }
    }
    is_valid
}

pub fn checker() -> impl FnMut(&[u8]) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    move |input| runtime.block_on(check(input))
}

fn hello(catalog: Catalog) -> Hello {
    Hello {
        node: NodeInfo::default(),
        catalog,
        intent: Intent {
            peers: vec!["a:1".into()],
            groups: 2,
            has_data: false,
        },
        rank: Some(7),
    }
}

fn changes() -> [Change; 4] {
    [
        SchemaChange::CreateBucket("b".into()),
        SchemaChange::Manifest(ManifestChange::CreateScope("b:s".into())),
        SchemaChange::SetQuota("b".into(), Some(1 << 20)),
        SchemaChange::PassTime,
    ]
    .map(Change::Schema)
}

pub fn catalog() -> Catalog {
    let node = |id| NodeInfo {
        id,
        address: format!("n{id}:1"),
        ..NodeInfo::default()
    };
    let mut catalog = Catalog::found(&[1, 2, 3].map(node), 2, Default::default(), false);
    (catalog.cluster, catalog.users) = (1, twin_file::users().into());
    for change in changes() {
        catalog.apply(change, NOW).unwrap();
    }
    catalog
}

pub fn seeds() -> Vec<Vec<u8>> {
    let parts = commands::seeds().into_iter().map(commands::part);
    let decision = Change::Decide(1, vec![Decision::Place(1, vec![1, 2, 4])]);
    let changes = changes().into_iter().chain([decision]).map(Task::Change);
    let batch = Batch {
        node: 1,
        number: (1, 2),
        tasks: parts.take(1).map(Task::Commands).chain(changes).collect(),
    };
    let walks = [
        Walk::Job("an order".into()),
        Walk::Items {
            selection: Selection::counters_in(None, Hours::all()),
            wants_values: true,
        },
        Walk::View {
            id: 1,
            span: Groups::all(),
            rows: Rows::Kept,
        },
    ];
    let questions = (walks.map(|walk| Question::Walk(1, walk)).into_iter())
        .chain([Question::Submit(batch.clone()), Question::Arrival(vec![1])]);
    let requests = (questions.map(|question| Request::Ask(1, 1, question))).chain([
        Request::Report(Report::default()),
        Request::Relay(2, Request::Draw(1).into()),
    ]);
    let responses = [
        Response::Catalog(catalog()),
        Response::Answer(Answer::Outcomes(1, Some(vec![Outcomes::default()]))),
        Response::Answer(Answer::Opened(Err(Refusal::NoSuchBucket))),
        Response::Page(Ok(Page {
            bytes: "a page".into(),
            next: Some((1, 2)),
        })),
    ];
    let entry = encode(&Proposal {
        time: 1,
        motion: Motion::Batches(vec![batch]),
    });
    let piece = encode(&Piece::Items(Some(1), cold::items().remove(0).into()));
    // Raft's letters to one copy: an entry to append, a request for a vote, a piece of a snapshot.
    let letters = [
        [&[0, 2, 1, 1, 1, 0, 1, 2, 1, 1, 5, 1], &entry[..], &[0]].concat(),
        vec![1, 2, 1, 1, 0, 0, 0],
        [&[4, 7, 1], &piece[..]].concat(),
    ];
    (requests.map(|it| encode(&it)))
        .chain(responses.iter().map(encode))
        .chain(letters.map(|letter| [vec![1, 1, 2, 1], letter].concat()))
        .chain([encode(&hello(catalog()))])
        .collect()
}
