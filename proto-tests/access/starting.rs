//! Where users come from, and when the server refuses to start.

use super::*;
use crate::support::tallyd;

/// The message of a server that must not start.
pub fn refusal(flags: &[&str], variables: &[(&str, &str)]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = tallyd();
    command
        .current_dir(&scratch)
        .args(["-l", "127.0.0.1:0"])
        .args(flags);
    let output = command.envs(variables.iter().copied()).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn users_come_from_a_file() {
    let users = file("\u{feff}ann:one\r\n\r\nbob:two:2");
    let server = Tallyd::start(&["-Y", path(&users)]);
    assert!(admits(&server, "ann", "one") && admits(&server, "bob", "two:2"));
    for (user, password) in [
        ("ann", "two:2"),
        ("ann", "on"),
        ("ann", "one1"),
        ("ann", ""),
        ("", ""),
    ] {
        assert!(!admits(&server, user, password), "{user}:{password}");
    }
}

#[test]
fn a_password_comes_from_a_file() {
    let password = file("sesame\n");
    let server = Tallyd::start_with(&[], &[APP[0], ("TALLYD_PASSWORD_FILE", path(&password))]);
    assert!(admits(&server, "app", "sesame") && !admits(&server, "app", ""));
}

#[test]
fn half_a_setting_stops_the_server_rather_than_leaving_it_open() {
    let (empty, malformed) = (file(""), file("ann:one\nsesame\n"));
    for (message, cause) in [
        (refusal(&["-Y", path(&empty)], &[]), "names no user"),
        (refusal(&["-Y", path(&malformed)], &[]), "line 2"),
        (refusal(&["-Y", "absent"], &[]), "cannot read absent"),
        (refusal(&[], &[APP[0]]), "needs TALLYD_PASSWORD"),
        (refusal(&[], &[APP[1]]), "TALLYD_USER"),
        (
            refusal(&[], &[APP[0], ("TALLYD_PASSWORD_FILE", path(&empty))]),
            "empty",
        ),
    ] {
        assert!(
            message.contains(cause) && !message.contains("sesame"),
            "{message}"
        );
    }
}

#[test]
fn a_data_store_with_no_users_stays_on_loopback() {
    for flags in [["-l", "0.0.0.0:0"], ["--http-address", "0.0.0.0:0"]] {
        let message = refusal(&flags, &[]);
        assert!(
            message.contains("TALLYD_USER") && message.contains("--no-auth"),
            "{message}"
        );
    }
}

#[test]
fn a_user_or_no_auth_or_cache_lifts_that() {
    for (flag, variables) in [("-v", &APP[..]), ("--no-auth", &[]), ("--cache", &[])] {
        let server = Tallyd::start_with(&["-l", "0.0.0.0:0", flag], variables);
        eventually("it listens everywhere", || {
            server.log().contains("0.0.0.0:")
        });
    }
}
