"""The SDK's user manager, and what its users can then do."""

import pytest
from conftest import Server
from couchbase.exceptions import (
    AuthenticationException,
    CouchbaseException,
    GroupNotFoundException,
    InvalidArgumentException,
    UserNotFoundException,
)
from couchbase.management.users import Group, Role, User

ADMIN = {"TALLYD_USER": "root", "TALLYD_PASSWORD": "sesame"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with Server(folder, "--bucket", "logs,other", env=ADMIN) as server:
        yield server


@pytest.fixture(scope="module")
def admin(guarded):
    return guarded.cluster("root", "sesame")


def test_a_user_reads_back_as_it_was_given(admin):
    users = admin.users()
    roles = {
        Role("ro_admin"),
        Role("data_reader", bucket="*", scope="*", collection="*"),
        Role("bucket_full_access", bucket="other"),
        Role("data_writer", bucket="logs", scope="app", collection="errors"),
    }
    users.upsert_user(User("ann", "Ann Lee", roles=roles, password="one"))
    found = users.get_user("ann").user
    assert (found.display_name, set(found.roles)) == ("Ann Lee", roles)

    users.upsert_user(User("ann", roles={Role("admin")}))
    listed = {it.user.username: set(it.user.roles) for it in users.get_all_users()}
    assert listed["ann"] == listed["root"] == {Role("admin")}
    users.drop_user("ann")
    for call in (users.get_user, users.drop_user):
        with pytest.raises(UserNotFoundException):
            call("ann")
    assert "bucket_full_access" in {it.role.name for it in users.get_roles()}


def test_what_cannot_be_honoured_is_refused(admin):
    users = admin.users()
    for user in (
        User("bob", roles={Role("bucket_admin", bucket="logs")}, password="one"),
        User("bob", groups={"staff"}, password="one"),
        User("bob", roles={Role("admin")}),
        User("root", roles={Role("admin")}, password="one"),
    ):
        with pytest.raises(InvalidArgumentException):
            users.upsert_user(user)
    with pytest.raises(InvalidArgumentException):
        users.upsert_group(Group("staff", roles={Role("admin")}))
    with pytest.raises(GroupNotFoundException):
        users.get_group("staff")
    assert list(users.get_all_groups()) == []


def test_a_stored_user_logs_in_by_scram_and_has_only_its_rights(guarded, admin):
    for statement in ("CREATE SCOPE logs.app", "CREATE COLLECTION logs.app.errors"):
        admin.query(statement).execute()
    roles = {Role("writer", bucket="logs", scope="app")}
    admin.users().upsert_user(User("app", roles=roles, password="one"))
    app = guarded.cluster("app", "one")
    logs = app.bucket("logs")
    errors = logs.scope("app").collection("errors")
    errors.upsert("k", {"n": 1})
    assert errors.get("k").content_as[dict] == {"n": 1}
    assert list(app.query("SELECT RAW n FROM logs.app.errors")) == [1]
    assert [it.name for it in app.buckets().get_all_buckets()] == ["logs"]
    with pytest.raises(AuthenticationException):
        logs.default_collection().get("k")
    for denied in (
        lambda: list(app.query("SELECT * FROM other")),
        lambda: app.buckets().drop_bucket("logs"),
        lambda: app.users().get_all_users(),
    ):
        with pytest.raises(CouchbaseException, match="access denied"):
            denied()

    app.users().change_password("two")
    again = guarded.cluster("app", "two").bucket("logs").scope("app")
    assert again.collection("errors").exists("k").exists
