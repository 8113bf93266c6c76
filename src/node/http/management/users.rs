//! The user manager's routes. There is one domain, `local`, and there are no groups.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::{Form, Problem, with_handle};
use crate::model::Refusal;
use crate::model::access::{ROLE_KINDS, Right, Role, RoleKind, User};
use crate::model::access::{UserChange, UserFault, UserUpdate};
use crate::node::http::guarded::Routes;
use crate::node::http::login::Login;
use crate::protocol::users::{Directory, ListedUser, hash_password};

const LOCAL: &str = "local";
const NO_GROUPS: &str = "groups are not supported; give the roles to each user";

pub fn routes() -> Routes {
    let user = get(show).put(upsert).delete(remove);
    let group = get(unknown_group).delete(unknown_group).put(refuse_group);
    Routes::new()
        .route("/settings/rbac/roles", Right::Admin, get(list_roles))
        .route("/settings/rbac/users", Right::Admin, get(list))
        .route("/settings/rbac/users/{domain}", Right::Admin, get(list))
        .route("/settings/rbac/users/{domain}/{name}", Right::Admin, user)
        .route("/settings/rbac/groups", Right::Admin, get(Json(json!([]))))
        .route("/settings/rbac/groups/{name}", Right::Admin, group)
        .route(
            "/controller/changePassword",
            Right::Login,
            post(change_password),
        )
        .route("/whoami", Right::Login, get(whoami))
}

async fn unknown_group() -> Problem {
    Problem::NotFound("Unknown group.".into())
}

async fn refuse_group() -> Problem {
    Problem::invalid("_", NO_GROUPS)
}

async fn list_roles() -> Json<Value> {
    let describe = |kind: &RoleKind| {
        let mut role = json!({ "role": kind.name, "name": kind.name, "desc": kind.description });
        if kind.takes_path {
            role["bucket_name"] = "*".into();
        }
        role
    };
    Json(ROLE_KINDS.iter().map(describe).collect())
}

async fn users_in(login: &Login, domain: &str) -> Result<Vec<ListedUser>, Problem> {
    with_handle(
        login,
        |handle| Ok(handle.blocking(|it| it.await_catalog())?),
    )
    .await?;
    Ok(match domain {
        LOCAL => ListedUser::all(&login.service.users.directory()),
        _ => Vec::new(),
    })
}

async fn list(login: Login, domain: Option<Path<String>>) -> Result<Json<Value>, Problem> {
    let users = users_in(&login, domain.as_ref().map_or(LOCAL, |it| &it.0)).await?;
    Ok(Json(users.iter().map(describe).collect()))
}

async fn show(
    login: Login,
    Path((domain, name)): Path<(String, String)>,
) -> Result<Json<Value>, Problem> {
    let users = users_in(&login, &domain).await?;
    let user = users.iter().find(|user| user.name == name);
    Ok(Json(describe(user.ok_or(problem(UserFault::Unknown))?)))
}

/// On a server with no users, everyone is a nameless admin.
async fn whoami(login: Login) -> Json<Value> {
    let user = login.database.actor.user();
    Json(describe(&ListedUser {
        name: login.name().to_owned(),
        full_name: user.and_then(|it| it.full_name.clone()),
        roles: user.map_or_else(|| vec![Role::admin()], |it| it.roles.clone()),
        configured: false,
    }))
}

fn describe(user: &ListedUser) -> Value {
    let describe_role = |role: &Role| {
        let mut json = json!({ "role": role.kind.name, "origins": [{ "type": "user" }] });
        // Couchbase has a star for each part that is left out, if the role can have that part.
        let star = (role.kind.name != "bucket_full_access").then_some("*");
        let names = role
            .path()
            .map(|it| [Some(it.bucket), it.scope.or(star), it.collection.or(star)]);
        for (member, name) in ["bucket_name", "scope_name", "collection_name"]
            .iter()
            .zip(names.into_iter().flatten().flatten())
        {
            json[member] = name.into();
        }
        json
    };
    json!({
        "id": user.name,
        "domain": LOCAL,
        "name": user.full_name.as_deref().unwrap_or_default(),
        "roles": Value::from_iter(user.roles.iter().map(describe_role)),
        "groups": [],
        "external_groups": [],
    })
}

/// All but the password is replaced, also if the form leaves it out.
async fn upsert(
    login: Login,
    Path((domain, name)): Path<(String, String)>,
    form: Form,
) -> Result<(), Problem> {
    if domain != LOCAL {
        return Err(Problem::invalid("_", "only local users are supported"));
    }
    if form.text("groups").is_some_and(|groups| !groups.is_empty()) {
        return Err(Problem::invalid("groups", NO_GROUPS));
    }
    let roles = form.text("roles").unwrap_or_default().split(',');
    let roles = roles.filter(|it| !it.is_empty()).map(parse_role);
    let roles = roles.collect::<Result<Vec<_>, _>>()?;
    let full_name = Some(form.text("name").unwrap_or_default().to_owned());
    change(login, move |users| {
        let Some(password) = form.text("password") else {
            if users.named(name.as_bytes()).next().is_none() {
                return Err(Problem::invalid("password", "a new user needs a password"));
            }
            return Ok(UserChange::Set(UserUpdate {
                name,
                full_name,
                roles: Some(roles),
                password_hash: None,
            }));
        };
        // A new hash would end the user's connections, and scripts send the same password each time.
        let password_hash = match users.check((name.as_bytes(), password.as_bytes()), true) {
            Ok(Some(same)) => same.password_hash.clone(),
            _ => hash_password(password).map_err(problem)?,
        };
        Ok(UserChange::Put(vec![User {
            name,
            full_name,
            roles,
            password_hash,
        }]))
    })
    .await
}

/// Couchbase writes `NAME[BUCKET:SCOPE:COLLECTION]`.
fn parse_role(text: &str) -> Result<Role, Problem> {
    let ours = match text.trim().strip_suffix(']') {
        Some(opened) => opened.replacen('[', ":", 1),
        None => text.trim().to_owned(),
    };
    (ours.parse()).map_err(|cause: String| Problem::invalid("roles", cause))
}

async fn remove(login: Login, Path((domain, name)): Path<(String, String)>) -> Result<(), Problem> {
    if domain != LOCAL {
        return Err(problem(UserFault::Unknown));
    }
    change(login, |_| Ok(UserChange::Drop(name))).await
}

async fn change_password(login: Login, form: Form) -> Result<(), Problem> {
    let Some(name) = login.database.actor.user().map(|user| user.name.clone()) else {
        let text = "this server has no users, so there is no password to change";
        return Err(Problem::Other(StatusCode::BAD_REQUEST, text.into()));
    };
    change(login, move |_| {
        Ok(UserChange::Set(UserUpdate {
            name,
            password_hash: Some(hash_password(form.required("password")?).map_err(problem)?),
            ..UserUpdate::default()
        }))
    })
    .await
}

/// `make` runs where it may hash a password.
async fn change(
    mut login: Login,
    make: impl FnOnce(&Directory) -> Result<UserChange, Problem> + Send + 'static,
) -> Result<(), Problem> {
    // The form may have been slow to come.
    login.review();
    let service = login.service.clone();
    with_handle(&login, move |handle| {
        let change = make(&service.users.directory())?;
        let changed = handle.blocking(|handle| service.users.change(handle, &change));
        changed.map_err(|refusal| match refusal {
            Refusal::User(fault) => problem(fault),
            refusal => refusal.into(),
        })
    })
    .await
}

fn problem(fault: UserFault) -> Problem {
    match fault {
        // The SDKs look for these words.
        UserFault::Unknown => Problem::NotFound("Unknown user.".into()),
        UserFault::BadPassword => Problem::invalid("password", fault),
        UserFault::TooManyRoles | UserFault::PartOfWriting => Problem::invalid("roles", fault),
        _ => Problem::invalid("_", fault),
    }
}
