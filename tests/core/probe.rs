//! Hubs that do whatever a test asks, and write down what happened to them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oneseat::testing::{Client, TestServer};
use oneseat::{
    CloseReason, Config, Connection, Entity, EntityId, Hub, HubError, Members, Methods, Server,
    UserId, Work,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub const USER: &str = "13";
pub const NOT_VALID: &str = "InvalidStateException: State is not valid for this connection";
pub const SHUTTING_DOWN: &str = "ServerShuttingDownException: Server is shutting down.";

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[derive(Clone, Default)]
pub struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    fn note(&self, line: String) {
        self.0.lock().unwrap().push(line);
    }
}

/// Hubs `a`, `b` and `c`, all under the rule.
pub async fn start() -> (TestServer, Trace) {
    start_with(|_| {}).await
}

pub async fn start_with(configure: impl FnOnce(&mut Config)) -> (TestServer, Trace) {
    let (mut config, trace) = (Config::default(), Trace::default());
    configure(&mut config);
    (TestServer::start(probes(config, &trace)).await, trace)
}

pub fn probes(config: Config, trace: &Trace) -> Server {
    Server::new(config)
        .hub::<Probe<0>>(trace.clone())
        .hub::<Probe<1>>(trace.clone())
        .hub::<Probe<2>>(trace.clone())
}

/// The texts of the `Said` events that have arrived, and the targets of the others.
pub async fn heard(client: &mut Client) -> Vec<String> {
    let events = client.take_events().await;
    let text = |event: &oneseat::testing::Event| match event.target() {
        "Said" => event.arguments::<(String,)>().0,
        other => other.to_owned(),
    };
    events.iter().map(text).collect()
}

/// The error of a call that must fail.
pub async fn refusal(client: &mut Client, method: &str, arguments: impl Serialize) -> String {
    client.call::<Value>(method, arguments).await.unwrap_err()
}

/// Claims that make a hook `hang`, `panic`, `refuse` or be `slow`.
pub fn hook(name: &str, behaviour: &str) -> Value {
    json!({ name: behaviour })
}

#[derive(Serialize)]
pub enum Event {
    Said(String),
}

/// The second delays its refusals in a drain, and the fourth is exempt from the rule.
pub struct Probe<const N: usize> {
    work: Option<Work>,
}

impl<const N: usize> Hub for Probe<N> {
    const NAME: &str = ["AHub", "BHub", "CHub", "OpenHub"][N];
    const PATH: &str = ["/a", "/b", "/c", "/open"][N];
    const EXEMPT: bool = N == 3;
    const SHUTDOWN_REFUSAL_DELAY: Duration = Duration::from_secs([0, 2, 0, 0][N]);
    type Shared = Trace;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("Add", Self::add)
            .add("Take", Self::take)
            .add("Note", Self::note)
            .add("Claim", Self::claim)
            .add("Wait", Self::wait)
            .add("Pay", Self::pay)
            .add("Do", Self::misbehave)
            .add("Say", Self::say)
            .add("Group", Self::group)
            .add("Begin", Self::begin)
            .add("End", Self::end)
            .add("Create", Self::create)
            .add("Ask", Self::ask)
            .add("Table", Self::table);
    }

    async fn connected(connection: &Connection<Self>) -> Result<Self, HubError> {
        behave(connection.claims().get("connected")).await?;
        connection
            .shared()
            .note(format!("{} connected", Self::PATH));
        Ok(Self { work: None })
    }

    async fn disconnected(self, connection: &Connection<Self>, reason: CloseReason) {
        behave(connection.claims().get("disconnected"))
            .await
            .unwrap();
        connection
            .shared()
            .note(format!("{} {reason:?}", Self::PATH));
    }
}

async fn behave(how: Option<String>) -> Result<(), HubError> {
    match how.as_deref() {
        Some("hang") => std::future::pending().await,
        Some("slow") => sleep(seconds(1)).await,
        Some("save") => sleep(seconds(20)).await,
        Some("panic") => panic!("on purpose"),
        Some("refuse") => return Err(HubError::new("not welcome")),
        Some("outage") => return Err(HubError::unavailable("the shop is away")),
        Some("fail") => return Err(HubError::internal("a secret cause")),
        _ => {}
    }
    Ok(())
}

impl<const N: usize> Probe<N> {
    async fn add(&mut self, _: &Connection<Self>, a: i32, b: i32) -> Result<i32, HubError> {
        Ok(a + b)
    }

    async fn take(&mut self, _: &Connection<Self>, _: Value) -> Result<(), HubError> {
        Ok(())
    }

    async fn note(
        &mut self,
        connection: &Connection<Self>,
        text: String,
        after_ms: u64,
    ) -> Result<(), HubError> {
        sleep(Duration::from_millis(after_ms)).await;
        connection.shared().note(text);
        Ok(())
    }

    async fn claim(
        &mut self,
        connection: &Connection<Self>,
        name: String,
    ) -> Result<Option<Value>, HubError> {
        Ok(connection.claims().get(&name))
    }

    async fn wait(&mut self, connection: &Connection<Self>) -> Result<(), HubError> {
        connection.cancel_on_disconnect();
        std::future::pending().await
    }

    /// Debits, waits, and then tells a table.
    async fn pay(&mut self, connection: &Connection<Self>, id: EntityId) -> Result<(), HubError> {
        connection.shared().note("debited".into());
        sleep(Duration::from_millis(100)).await;
        connection.ask::<Table<N>>(id, Command::Alarm).await?;
        connection.shared().note("granted".into());
        Ok(())
    }

    async fn misbehave(
        &mut self,
        connection: &Connection<Self>,
        how: String,
    ) -> Result<(), HubError> {
        if how == "close" {
            connection.close();
        }
        behave(Some(how)).await
    }

    async fn say(
        &mut self,
        connection: &Connection<Self>,
        to: String,
        text: String,
    ) -> Result<(), HubError> {
        match to.split_at(1) {
            ("@", user) => connection
                .clients()
                .to_user(&user.into(), Event::Said(text)),
            ("#", group) => connection.clients().to_group(group, Event::Said(text)),
            ("*", _) => connection.clients().to_all(Event::Said(text)),
            _ => connection.send(Event::Said(text)),
        }
        Ok(())
    }

    async fn group(
        &mut self,
        connection: &Connection<Self>,
        verb: String,
        text: String,
    ) -> Result<(), HubError> {
        match verb.as_str() {
            "join" => connection.join("g").await?,
            "leave" => connection.leave("g"),
            "pin" => connection.pin(
                "g",
                Event::Said(text),
                Event::Said(format!("{} gone", connection.user())),
            )?,
            _ => connection.unpin("g", (!text.is_empty()).then_some(Event::Said(text))),
        }
        Ok(())
    }

    async fn begin(
        &mut self,
        connection: &Connection<Self>,
        name: Option<String>,
    ) -> Result<(), HubError> {
        self.work = Some(connection.begin_work(name.as_deref()).await?);
        Ok(())
    }

    async fn end(&mut self, _: &Connection<Self>) -> Result<(), HubError> {
        self.work = None;
        Ok(())
    }

    async fn create(
        &mut self,
        connection: &Connection<Self>,
        command: Command,
    ) -> Result<EntityId, HubError> {
        connection
            .create(|id| Table::<N> { id, alarm: None }, command)
            .await
    }

    async fn ask(
        &mut self,
        connection: &Connection<Self>,
        id: EntityId,
        command: Command,
    ) -> Result<Option<EntityId>, HubError> {
        connection.ask::<Table<N>>(id, command).await
    }

    async fn table(&mut self, connection: &Connection<Self>) -> Result<Option<EntityId>, HubError> {
        Ok(connection.member_of::<Table<N>>())
    }
}

#[derive(Serialize, Deserialize)]
pub enum Command {
    Sit,
    Stand,
    Alarm,
    Refuse,
    Panic,
}

struct Table<const N: usize> {
    id: EntityId,
    alarm: Option<Instant>,
}

impl<const N: usize> Entity for Table<N> {
    const KIND: &str = "table";
    type Hub = Probe<N>;
    type Command = Command;
    type Reply = EntityId;

    fn handle(
        &mut self,
        caller: &UserId,
        command: Command,
        members: &mut Members<'_, Probe<N>>,
    ) -> Result<EntityId, HubError> {
        match command {
            Command::Sit => {
                members.send_all(Event::Said(format!("{caller} sat")));
                members.admit_caller(Event::Said("table lost".into()));
            }
            Command::Stand => members.remove(caller),
            Command::Alarm => self.alarm = Some(Instant::now() + seconds(5)),
            Command::Refuse => return Err(HubError::new("no")),
            Command::Panic => panic!("on purpose"),
        }
        Ok(self.id)
    }

    fn left(&mut self, user: &UserId, members: &mut Members<'_, Probe<N>>) {
        members.send_all(Event::Said(format!("{user} left")));
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.alarm
    }

    fn timer(&mut self, members: &mut Members<'_, Probe<N>>) {
        self.alarm = None;
        members.send_all(Event::Said("alarm".into()));
    }

    fn draining(&mut self, deadline: Instant, members: &mut Members<'_, Probe<N>>) {
        let minutes = ((deadline - Instant::now()).as_secs_f64() / 60.0).round();
        members.send_all(Event::Said(format!("{minutes} minutes left")));
    }
}
