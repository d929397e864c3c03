//! Hub code that asks a client, on one server and across nodes.

use std::time::Duration;

use oneseat::encoding::Protocol::{Json, MessagePack};
use oneseat::testing::{Client, TestCluster, TestServer};
use oneseat::{Config, Connection, Hub, HubError, InvokeError, Methods, Server};
use serde::Serialize;
use tokio::time::Instant;

const TIMEOUT: Duration = Duration::from_secs(20);

struct Quiz;

#[derive(Serialize)]
enum Event {
    Double(u32),
}

/// The answer, or why there was none.
type Outcome = Result<u32, InvokeError>;

impl Hub for Quiz {
    const NAME: &'static str = "Quiz";
    const PATH: &'static str = "/quiz";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods.add("AskMe", Self::ask_me).add("Ask", Self::ask);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl Quiz {
    async fn ask_me(&mut self, me: &Connection<Self>, number: u32) -> Result<u32, HubError> {
        Ok(me.invoke(Event::Double(number), TIMEOUT).await?)
    }

    async fn ask(&mut self, me: &Connection<Self>, user: String) -> Result<Outcome, HubError> {
        Ok(me
            .clients()
            .invoke_user(&user.into(), Event::Double(4), TIMEOUT)
            .await)
    }
}

fn server() -> Server {
    Server::new(Config::default()).hub::<Quiz>(())
}

async fn outcome(asker: &mut Client, meanwhile: impl Future) -> Outcome {
    let call = asker.start_call("Ask", ("14",));
    meanwhile.await;
    asker.finish_call(call).await.unwrap()
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_callers_answers_pass_its_own_full_queue_of_calls() {
    for protocol in [Json, MessagePack] {
        let server = TestServer::start(server()).await;
        let mut client = server
            .login("13")
            .with_protocol(protocol)
            .join("quiz")
            .await;
        let calls: Vec<_> = (0..100)
            .map(|number| client.start_call("AskMe", (number,)))
            .collect();
        for (number, call) in (0..).zip(calls) {
            let question = client.next_event().await;
            client.answer(&question, question.arguments::<(u32,)>().0 * 2);
            assert_eq!(client.finish_call(call).await, Ok(number * 2));
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn another_user_answers_or_the_asker_learns_why_not_on_any_node() {
    let cluster = TestCluster::new();
    let (one, two) = (cluster.start(server()).await, cluster.start(server()).await);
    let alone = TestServer::start(server()).await;
    for (here, there, protocol) in [
        (&alone, &alone, Json),
        (&one, &two, Json),
        (&one, &two, MessagePack),
    ] {
        let asker = &mut here.login("13").join("quiz").await;
        assert_eq!(outcome(asker, async {}).await, Err(InvokeError::Offline));
        let mut asked = there.login("14").with_protocol(protocol).join("quiz").await;

        // Longer than nodes wait for each other's other answers.
        let slowly = async {
            let question = asked.next_event().await;
            there.advance(TIMEOUT / 2).await;
            asked.answer(&question, 8);
        };
        assert_eq!(outcome(asker, slowly).await, Ok(8));

        let failing = async {
            let question = asked.next_event().await;
            asked.answer_with_error(&question, "no handler");
        };
        assert_eq!(
            outcome(asker, failing).await,
            Err(InvokeError::Failed("no handler".into()))
        );

        let began = Instant::now();
        assert_eq!(outcome(asker, async {}).await, Err(InvokeError::TimedOut));
        assert_eq!(began.elapsed().as_secs(), TIMEOUT.as_secs());

        let late_then_wrong = async {
            let (late, question) = (asked.next_event().await, asked.next_event().await);
            asked.answer(&late, 8);
            asked.answer(&question, "eight");
        };
        let mistyped = outcome(asker, late_then_wrong).await;
        assert!(
            matches!(mistyped, Err(InvokeError::Mismatch(_))),
            "{mistyped:?}"
        );

        let displaced = async {
            asked.next_event().await;
            here.login("14").join("quiz").await.close().await;
        };
        assert_eq!(outcome(asker, displaced).await, Err(InvokeError::Offline));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_the_client_that_was_asked_can_answer() {
    let server = TestServer::start(server()).await;
    let mut asker = server.login("13").join("quiz").await;
    let mut asked = server.login("14").join("quiz").await;
    let mut other = server.login("15").join("quiz").await;
    let answering = async {
        let question = asked.next_event().await;
        other.answer(&question, 1);
        other.expect_open().await;
        asked.answer(&question, 8);
    };
    assert_eq!(outcome(&mut asker, answering).await, Ok(8));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn unanswered_invocations_are_bounded_and_freed() {
    let server = TestServer::start(server()).await;
    let _asked = server.login("14").join("quiz").await;
    let (clients, user) = (server.handle().clients::<Quiz>(), "14".into());
    for _ in 0..2 {
        let asking = (0..65).map(|_| clients.invoke_user::<u32>(&user, Event::Double(1), TIMEOUT));
        let outcomes = futures_util::future::join_all(asking).await;
        let count = |error: InvokeError| {
            outcomes
                .iter()
                .filter(|it| **it == Err(error.clone()))
                .count()
        };
        assert_eq!(
            [InvokeError::TimedOut, InvokeError::Busy].map(count),
            [64, 1]
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_node_that_hangs_or_dies_costs_the_deadline_at_most() {
    let cluster = TestCluster::new();
    let (here, there) = (cluster.start(server()).await, cluster.start(server()).await);
    let third = cluster.start(server()).await;
    let asker = &mut here.login("13").join("quiz").await;
    let mut asked = there.login("14").join("quiz").await;

    cluster.pause_link(&third);
    let began = Instant::now();
    let answering = async {
        let question = asked.next_event().await;
        asked.answer(&question, 8);
    };
    assert_eq!(outcome(asker, answering).await, Ok(8));
    assert_eq!(began.elapsed().as_secs(), 0);

    let dying = async {
        asked.next_event().await;
        cluster.kill(&there).await;
    };
    outcome(asker, dying).await.unwrap_err();
    assert!(began.elapsed().as_secs() <= TIMEOUT.as_secs());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_answer_given_during_a_short_cut_of_either_node_arrives() {
    let cluster = TestCluster::new();
    let (here, there) = (cluster.start(server()).await, cluster.start(server()).await);
    let asker = &mut here.login("13").join("quiz").await;
    let mut asked = there.login("14").join("quiz").await;

    for node in [&here, &there] {
        let answering = async {
            let question = asked.next_event().await;
            cluster.cut_link(node);
            asked.answer(&question, 8);
            node.advance(Duration::from_millis(600)).await;
            cluster.restore_link(node);
        };
        assert_eq!(outcome(asker, answering).await, Ok(8));
        let events = asked.take_events().await;
        assert!(events.iter().all(|event| event.target() != "Double"));
    }
}
