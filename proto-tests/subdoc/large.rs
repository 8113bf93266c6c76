//! Documents that are large enough to be worked on outside the partition's lock.

use std::sync::Arc;

use tallyd::engine::{Config, Engine, SystemClock};
use tallyd::model::Ticket;
use tallyd::protocol::{Next, Service, Session, Settings};

use crate::support::{Packet, Pipe};

const WHOLE: &[u8] = b"\x00\0\0\0";
const GET_N: &[u8] = b"\xc5\0\0\x01n";
const ADD_ONE_TO_N: &[u8] = b"\xcf\0\0\x01\0\0\0\x01n1";

fn document() -> String {
    format!(r#"{{"n":0,"pad":"{}"}}"#, "x".repeat(100_000))
}

fn service() -> Arc<Service> {
    let config = Config {
        max_value: 250_000,
        ..Config::store()
    };
    let service = Service::new(
        Engine::new(config, Arc::new(SystemClock)),
        Settings::default(),
    );
    let set = Packet::request("set", "k")
        .extra(0)
        .extra(0)
        .value(document());
    assert_eq!(ask(&service, set).status, 0);
    service
}

fn ask(service: &Arc<Service>, request: Packet) -> Packet {
    Packet::read_reply(&mut &Pipe::new(service).send(&request.encode())[..]).unwrap()
}

fn look_up(specs: &[u8]) -> Packet {
    Packet::request("0xd0", "k").value(specs)
}

fn add_one() -> Packet {
    Packet::request("0xd1", "k").value(ADD_ONE_TO_N)
}

#[test]
fn answers_past_the_limit_are_refused() {
    let service = service();
    let answer = [
        &[0, 0][..],
        &100_016u32.to_be_bytes(),
        document().as_bytes(),
    ]
    .concat();
    assert!(ask(&service, look_up(&WHOLE.repeat(2))).value == answer.repeat(2));
    let refusal = ask(&service, look_up(&WHOLE.repeat(16)));
    assert_eq!(refusal.status, 0x03);
    assert_eq!(
        refusal.value,
        b"the answers take 1600352 bytes, and one look-up can return 258192"
    );
}

#[test]
fn a_look_up_waits_for_room_for_all_its_answers() {
    let (mut session, mut out) = (Session::new(service()), Vec::new());
    session.limit_replies(Some(150_000));
    let outcome = session.run(&look_up(&WHOLE.repeat(2)).encode(), &mut out);
    assert_eq!(outcome.next, Next::Wait(Ticket::ReplyRoom(200_044)));
    assert_eq!((outcome.consumed, out.len()), (0, 0));
}

#[test]
fn copies_are_charged_to_the_reserve() {
    let service = service();
    let reserve = service.engine.reserve();
    let others = reserve.take(reserve.limit() - 50_000).unwrap();
    for request in [look_up(GET_N), add_one()] {
        let refusal = ask(&service, request);
        assert_eq!(refusal.status, 0x86);
        assert!(String::from_utf8_lossy(&refusal.value).contains("memory reserve"));
    }
    drop(others);
    assert_eq!(ask(&service, look_up(GET_N)).value, b"\0\0\0\0\0\x010");
    assert_eq!(reserve.taken(), 0);
}

#[test]
fn racing_mutations_lose_no_change() {
    let service = service();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50).for_each(|_| assert_eq!(ask(&service, add_one()).status, 0)));
        }
    });
    assert_eq!(ask(&service, look_up(GET_N)).value, b"\0\0\0\0\0\x03200");
}
