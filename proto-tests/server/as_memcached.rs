//! The binary called as `memcached`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{Tallyd, Telnet, tallyd};

fn memcached(flags: &str) -> Command {
    let mut command = tallyd();
    command.arg0("/usr/bin/memcached");
    command.args(flags.split_whitespace());
    command
}

#[test]
fn it_is_a_cache_with_memcacheds_defaults_however_it_gets_the_name() {
    let mut as_argument = tallyd();
    as_argument.arg("memcached");
    for mut command in [memcached(""), as_argument] {
        let server = Tallyd::spawn(command.args(["-l", "127.0.0.1:0"]));
        let settings = Telnet::to(&server).stats("settings");
        assert_eq!(settings["maxbytes"], "67108864");
        assert_eq!(settings["item_size_max"], "1048576");
        assert_eq!(settings["evictions"], "on");
        assert_eq!(settings["num_threads"], "4");
    }
}

#[test]
fn tuning_is_accepted_and_logged() {
    let flags = "-l 127.0.0.1:0 -m 512 -vv -kL -f 1.1 -n72 --listen-backlog=9 -B auto \
                 -o modern,hashpower=20,idle_timeout=0 --extended slab_automove=2";
    let server = Tallyd::spawn(&mut memcached(flags));
    assert_eq!(
        Telnet::to(&server).stats("settings")["maxbytes"],
        "536870912"
    );
    for flag in "-k,-L,-f,-n,-b,-o modern,-o hashpower,-o slab_automove".split(',') {
        let line = format!("{flag} has no effect");
        assert!(server.log().contains(&line), "{flag}");
    }
}

#[test]
fn what_would_change_security_or_behaviour_is_refused() {
    for (flags, cause) in [
        ("-d", "-d is not supported"),
        ("-A", "-A is not supported"),
        ("--disable-cas", "-C is not supported"),
        ("-X", "-X is not supported"),
        ("-e /dev/shm/cache", "-e is not supported"),
        ("-B binary", "'binary'"),
        ("-S", "-S needs users"),
        ("-Z", "-Z needs"),
        ("-o ssl_chain_cert=cert.pem", "need -Z"),
        (
            "-Z -o ssl_chain_cert=cert.pem,ssl_verify_mode=2",
            "ssl_verify_mode",
        ),
        ("-o ssl_min_version=3", "ssl_min_version"),
        ("-o modern,idle_timeout=60", "idle_timeout"),
        ("-o ext_path=/data/file:1G", "ext_path"),
        ("-o drop_privileges", "drop_privileges"),
        ("--data-dir data", "keeps nothing on disk"),
    ] {
        // Were the flag accepted, this socket's missing directory would still end the run.
        let output = memcached(&format!("-s /nonexistent/socket {flags}")).output();
        let message = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(message.contains(cause), "{flags}: {message}");
    }
}

#[test]
fn sasl_requires_the_users_login() {
    let mut command = memcached("-l 127.0.0.1:0 -S");
    let server = Tallyd::spawn(command.envs([("TALLYD_USER", "app"), ("TALLYD_PASSWORD", "pw")]));
    assert!(Telnet::to(&server).ask("get k").starts_with("CLIENT_ERROR"));
}

#[test]
fn the_pid_file_names_the_server() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let server = Tallyd::spawn(memcached("-l 127.0.0.1:0 -P").arg(file.path()));
    let written = std::fs::read_to_string(file).unwrap();
    assert_eq!(written, format!("{}\n", server.child.id()));
}
