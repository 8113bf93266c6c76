//! Failed logins are slowed. The clock stands still, so each delay is read and not waited out.

use std::sync::Arc;

use tallyd::engine::{Config, Engine, ManualClock};
use tallyd::model::Ticket;
use tallyd::protocol::users::ConfiguredUsers;
use tallyd::protocol::{Next, Service, Session, Settings};

use super::*;

fn session(service: &Arc<Service>, address: &str) -> Session {
    let socket = service.list_socket(address.into(), None);
    Session::new(service.clone()).on(socket, Some(address.parse().unwrap()))
}

/// Whether the login succeeds, and after how many milliseconds.
fn attempt(service: &Arc<Service>, address: &str, (name, password): (&str, &str)) -> (bool, u32) {
    let (mut session, request) = (session(service, address), plain(name, password).encode());
    let (mut reply, mut waited) = (Vec::new(), 0);
    while let Next::Wait(Ticket::Pause(micros)) = session.run(&request, &mut reply).next {
        assert!(reply.is_empty() && !session.admission().is_granted());
        waited += micros / 1000;
    }
    (
        Packet::read_reply(&mut &reply[..]).unwrap().status == 0,
        waited,
    )
}

#[test]
fn failures_slow_their_own_address_and_shut_nobody_out() {
    let clock = Arc::new(ManualClock::new(1_500_000_000));
    let service = Service::new(
        Engine::new(Config::cache(), clock.clone()),
        Settings::default(),
    );
    let mut users = ConfiguredUsers::default();
    users.add_lines("ann:right\nbob:right").unwrap();
    service.users.configure(users).unwrap();
    let guesses = |address, name| [(); 7].map(|()| attempt(&service, address, (name, "wrong")).1);

    let delays = [100, 200, 400, 800, 1600, 2000, 2000];
    assert_eq!(guesses("192.0.2.1", "ann"), delays);
    assert_eq!(guesses("192.0.2.2", "absent"), delays);
    assert_eq!(attempt(&service, "192.0.2.3", ("ann", "right")), (true, 0));
    assert_eq!(attempt(&service, "192.0.2.1", ("bob", "right")), (true, 0));
    assert_eq!(
        attempt(&service, "192.0.2.1", ("ann", "right")),
        (true, 1000)
    );
    assert_eq!(attempt(&service, "192.0.2.1", ("ann", "right")), (true, 0));

    // Neither another name each time nor another address of one IPv6 network helps.
    let sprayed =
        (0..12).map(|n| attempt(&service, &format!("2001:db8::{n}"), (&n.to_string(), "x")).1);
    assert_eq!(
        Vec::from_iter(sprayed),
        [[100; 4], [200; 4], [400; 4]].concat()
    );
    clock.advance(300);
    assert_eq!(
        attempt(&service, "192.0.2.2", ("absent", "wrong")),
        (false, 100)
    );
}

#[test]
fn the_salt_does_not_tell_whether_a_name_is_known() {
    let folder = tempfile::tempdir().unwrap();
    let start = || Tallyd::start(&["--data-dir", folder.path().to_str().unwrap()]);
    let salts = |server: &Tallyd| {
        ["ann", "absent"].map(|name| {
            let first =
                Packet::request("sasl_auth", "SCRAM-SHA512").value(format!("n,,n={name},r=x"));
            let challenge = String::from_utf8(call(&mut server.connect(), first).value).unwrap();
            challenge.split_once(",s=").unwrap().1.to_owned()
        })
    };
    let server = start();
    add_user(&mut Telnet::to(&server), "ann", &["admin"]);
    let [known, unknown] = salts(&server);
    assert!(known != unknown && known.len() == unknown.len());
    drop(server);
    assert_eq!(salts(&start()), [known, unknown]);
}
