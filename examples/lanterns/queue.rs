//! The queue, which starts a cave for those who wait, on whichever node has the fewest rooms.

use oneseat::{Entity, HubError, UserId};
use tokio::time::{Duration, Instant};

use crate::cave::{Cave, Command};
use crate::{Event, Lanterns, Players};

/// When the next caves start.
pub(crate) struct Queue(pub Option<Instant>);

impl Entity for Queue {
    const KIND: &str = "queue";
    type Hub = Lanterns;
    type Command = ();
    type Reply = ();

    fn handle(&mut self, _: &UserId, (): (), waiting: &mut Players) -> Result<(), HubError> {
        waiting.admit_caller(Event::Lost);
        self.0 = self.0.or(Some(Instant::now() + Duration::from_secs(3)));
        Ok(())
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.0
    }

    fn timer(&mut self, waiting: &mut Players) {
        self.0 = None;
        for party in Vec::from_iter(waiting.users().cloned()).chunks(4) {
            party.iter().for_each(|user| waiting.remove(user));
            let (server, party) = (waiting.server().clone(), party.to_vec());
            waiting.write(async move {
                let start = Command::Start(party.clone());
                let started = server.create(|_| Cave::default(), start).await;
                // A single server that drains starts none, and nor does one that is full.
                if started.is_err() {
                    for user in &party {
                        server.clients::<Lanterns>().to_user(user, Event::Lost);
                    }
                }
                started
            });
        }
    }
}
