//! Adds users to a room's chat channel and removes them.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::osu::web::database::{Database, sql};
use crate::osu::web::interop::{Interop, InteropError};
use crate::osu::web::service::Outcome;
use crate::osu::web::writes::Write;

#[derive(Serialize, Deserialize)]
pub(super) struct ChatChange {
    room: u64,
    user: i32,
    joins: bool,
    /// The room's password when the user joined.
    #[serde(skip)]
    password: String,
}

impl ChatChange {
    pub fn join(room: u64, user: i32, password: String) -> Self {
        Self {
            room,
            user,
            joins: true,
            password,
        }
    }

    pub fn leave(room: u64, user: i32) -> Self {
        Self {
            joins: false,
            ..Self::join(room, user, String::new())
        }
    }

    async fn send(&self, interop: &Interop, password: &str) -> Result<String, InteropError> {
        let route = format!("multiplayer/rooms/{}/users/{}", self.room, self.user);
        let body = self.joins.then(|| json!({ "password": password }));
        let method = if self.joins {
            Method::PUT
        } else {
            Method::DELETE
        };
        interop.once(method, &route, body.as_ref()).await
    }
}

impl Write for ChatChange {
    const KIND: &'static str = "room_chat";
    const SERVICE: &'static str = "interop";
    const PATIENCE: Duration = Duration::from_mins(10);

    type Target = (Interop, Database);

    fn describe(&self) -> String {
        let change = if self.joins { "entry to" } else { "exit from" };
        let Self { user, room, .. } = self;
        format!("user {user}'s {change} the chat of room {room}")
    }

    fn queue(&self) -> Option<String> {
        Some(format!("chat {}", self.room))
    }

    /// osu-web wants the password that is stored now, and the host may have changed it.
    async fn store(&self, (interop, database): &Self::Target, _: bool) -> Outcome {
        let mut password = self.password.clone();
        loop {
            let refusal = match self.send(interop, &password).await {
                Ok(_) => return Ok(()),
                Err(error @ InteropError::Refused(StatusCode::FORBIDDEN, _)) => error,
                Err(error) => return Err(error.into()),
            };
            let sql = sql!("SELECT COALESCE(password, '') FROM multiplayer_rooms WHERE id = ?");
            let present: Option<String> = database.row(sql, (self.room,)).await?;
            let changed = present.filter(|present| *present != password);
            password = changed.ok_or(refusal)?;
        }
    }
}
