//! The TypeScript types of a hub.

use oneseat::{Connection, Download, Hub, HubError, Methods, Typescript, Upload, UserId};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
struct Card {
    face_up: bool,
}

#[derive(Serialize, TS)]
#[allow(dead_code)]
enum Event {
    Began,
    Dealt(Vec<Card>),
    #[serde(rename = "chat:said")]
    Said(UserId, Option<String>),
    Ended(Result<u8, String>),
    Scored {
        /// In { points | stars }.
        total: u64,
        by: UserId,
    },
}

struct Cards;

impl Hub for Cards {
    const NAME: &str = "CardsHub";
    const PATH: &str = "/cards";
    type Shared = ();
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        let mut methods = methods.typed();
        methods
            .add("Draw", Self::draw)
            .add_stream("Trade", Self::trade);
    }

    async fn connected(_: &Connection<Self>) -> Result<Self, HubError> {
        Ok(Self)
    }
}

impl Cards {
    async fn draw(&mut self, _: &Connection<Self>, _: u8) -> Result<Option<Card>, HubError> {
        Ok(None)
    }

    async fn trade(
        _: &Connection<Self>,
        _: Upload<Card>,
        _: bool,
        _: Download<str>,
    ) -> Result<(), HubError> {
        Ok(())
    }
}

#[test]
fn methods_streams_and_events_have_the_arguments_that_go_over_the_wire() {
    let text = Typescript::default().hub::<Cards>().text();
    for line in [
        "export type Card = { faceUp: boolean, };",
        r#""Draw": { args: [number]; result: Card | null };"#,
        r#""Trade": { args: [import("@microsoft/signalr").IStreamResult<Card>, boolean]; result: string };"#,
        r#""Began": [];"#,
        r#""Dealt": [Array<Card>];"#,
        r#""chat:said": [string, string | null];"#,
        r#""Ended": [{ Ok : number } | { Err : string }];"#,
        r#""Scored": [total: number, by: string];"#,
    ] {
        assert!(
            text.lines().any(|it| it.trim() == line),
            "{line} is not in\n{text}"
        );
    }
}

#[test]
#[should_panic = "is stale"]
fn a_file_with_other_types_fails_the_check() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Typescript::default().hub::<Cards>().check(file.path());
}
