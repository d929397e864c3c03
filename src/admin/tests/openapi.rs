//! Checks `openapi.json` against the routes, and against what they really answer.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{ok, request, send, start};
use crate::CloseReason;
use crate::admin::{OPENAPI, api};

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(OPENAPI).unwrap());

/// Each operation, with its method and path as in `GET /status`.
fn operations() -> impl Iterator<Item = (String, &'static Value)> {
    let paths = DOCUMENT["paths"].as_object().unwrap().iter();
    paths.flat_map(|(path, methods)| {
        let methods = methods.as_object().unwrap().iter();
        methods.map(move |(method, it)| (format!("{} {path}", method.to_uppercase()), it))
    })
}

fn is_open(operation: &Value) -> bool {
    operation["security"] == json!([])
}

/// Fails unless `value` has the schema's type, and exactly its fields.
fn check(value: &Value, schema: &Value, at: &str) {
    assert!(schema.is_object(), "openapi.json lacks {at}");
    if let Some(reference) = schema["$ref"].as_str() {
        return check(value, DOCUMENT.pointer(&reference[1..]).unwrap(), at);
    }
    let kind = json!(match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    });
    match &schema["type"] {
        // A schema with no type allows any value.
        Value::Null => return,
        Value::Array(kinds) => assert!(kinds.contains(&kind), "{at} is {value}"),
        only => assert_eq!(only, &kind, "{at}"),
    }
    for item in value.as_array().into_iter().flatten() {
        check(item, &schema["items"], &format!("{at}[]"));
    }
    if let Some(fields) = value.as_object() {
        for name in schema["required"].as_array().into_iter().flatten() {
            assert!(
                fields.contains_key(name.as_str().unwrap()),
                "{at} lacks {name}"
            );
        }
        for (name, field) in fields {
            let described = schema["properties"].get(name);
            let described = described.unwrap_or(&schema["additionalProperties"]);
            check(field, described, &format!("{at}.{name}"));
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_description_has_every_route_and_no_other() {
    let routes = api::table().into_iter().flat_map(|(path, handlers)| {
        let methods = handlers.into_iter();
        methods.map(move |(method, _)| format!("{method} {path}"))
    });
    let guarded = operations().filter(|(_, operation)| !is_open(operation));
    assert_eq!(
        BTreeSet::from_iter(guarded.map(|(line, _)| line)),
        BTreeSet::from_iter(routes)
    );
    assert_eq!(DOCUMENT["info"]["version"], env!("CARGO_PKG_VERSION"));

    let server = start().await;
    for (line, operation) in operations() {
        let foreign = request(&line.replace(['{', '}'], "")).insert_header(("Origin", "null"));
        let status = send(&server.node, foreign).await.status;
        assert_eq!(status, if is_open(operation) { 200 } else { 403 }, "{line}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn every_answer_is_as_described() {
    // A server on which no list is empty, and no field that can be set is null.
    let server = start().await;
    let mut displaced = server.login("13").join("a").await;
    let mut player = server.login("13").join("a").await;
    displaced.expect_closed(CloseReason::Displaced).await;
    player.call_ok("Open", ["Friday"]).await;
    let mut stays = server.login("14").join("a").await;
    stays.call_ok("Play", ()).await;
    ok(&server, "PUT /users/15/ban?duration=1h").await;
    let node = ok(&server, "POST /drain").await["node"].clone();

    let mut guarded = Vec::from_iter(operations().filter(|(_, operation)| !is_open(operation)));
    guarded.sort_by_key(|(line, _)| !line.starts_with("GET"));
    for (line, operation) in guarded {
        let target = line
            .replace("/nodes/{id}", &format!("/nodes/{}", node.as_str().unwrap()))
            .replace("/rooms/{id}", "/rooms/1")
            .replace("{id}", "13")
            .replace("{jti}", "t");
        let mut request = request(&target);
        if operation.get("requestBody").is_some() {
            let mut example = DOCUMENT["components"]["schemas"]["Entry"]["examples"][0].clone();
            example["hub"] = json!("a");
            request = request.set_json(example);
        }
        let schema = &operation["responses"]["200"]["content"]["application/json"]["schema"];
        check(&send(&server.node, request).await.ok(), schema, &line);
    }
}
