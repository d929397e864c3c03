//! The players' hub: the lobby, and their side of a table.

use std::time::Duration;

use oneseat::{
    Call, Completion, Connection, EntityId, EntityPage, Hub, HubError, LoginError, LoginRequest,
    Methods, TokenBucket, UserId,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::App;
use crate::store::GameResult;
use crate::table::{Command, Table, View};

pub const PAGE_SIZE: usize = 20;
pub const LOBBY: &str = "lobby";
const MAX_TEXT: usize = 100;

pub struct Player {
    calls: TokenBucket,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    Table(View),
    Finished(GameResult),
    TableClosed,
    Coins(i64),
    Said(UserId, String),
    Champion(String, u32),
}

impl Hub for Player {
    const NAME: &str = "PlayerHub";
    const PATH: &str = "/play";
    type Shared = App;
    type Event = Event;

    fn methods(methods: &mut Methods<Self>) {
        methods
            .add("List", Self::list)
            .add("Open", Self::open)
            .add("Sit", Self::sit)
            .add("Play", Self::play)
            .add("Leave", Self::leave)
            .add("Result", Self::result)
            .add("Say", Self::say)
            .add("Tip", Self::tip)
            .add("SupportCode", Self::support_code);
    }

    /// A refusal here displaces nobody, so a device that is playing is safe from it.
    async fn authorize(request: &mut LoginRequest<'_, Self>) -> Result<(), LoginError> {
        if request.header("X-Game-Version") == Some("1") {
            return Err(LoginError::forbidden("Update the game."));
        }
        let user = request.claims().user().clone();
        let is_suspended = request.shared().store.is_suspended(user).await;
        if is_suspended.map_err(LoginError::internal)? {
            return Err(LoginError::forbidden("This account is suspended."));
        }
        Ok(())
    }

    async fn connected(me: &Connection<Self>) -> Result<Self, HubError> {
        me.join(LOBBY).await?;
        let coins = me.shared().store.coins(me.user().clone()).await?;
        me.send(Event::Coins(coins));
        let calls = TokenBucket::new(30, Duration::from_millis(200));
        Ok(Self { calls })
    }

    async fn filter(
        &mut self,
        _: &Connection<Self>,
        call: Call<'_, Self>,
    ) -> Result<Completion, HubError> {
        let cost = if call.method() == "Say" { 5 } else { 1 };
        if !self.calls.try_take(cost, Instant::now()) {
            return Err(HubError::new("Slow down."));
        }
        call.run(self).await
    }
}

impl Player {
    async fn list(
        &mut self,
        me: &Connection<Self>,
        after: Option<EntityId>,
    ) -> Result<EntityPage, HubError> {
        Ok(me.server().list::<Table>(after, PAGE_SIZE).await)
    }

    async fn open(&mut self, me: &Connection<Self>, name: String) -> Result<View, HubError> {
        check_text(&name)?;
        check_not_seated(me)?;
        me.create(|id| Table::new(me.shared(), id, &name), Command::Sit)
            .await
    }

    async fn sit(&mut self, me: &Connection<Self>, table: EntityId) -> Result<View, HubError> {
        check_not_seated(me)?;
        let view = me.ask::<Table>(table, Command::Sit).await?;
        view.ok_or_else(|| HubError::new("That table has closed."))
    }

    async fn play(&mut self, me: &Connection<Self>, cell: usize) -> Result<(), HubError> {
        ask_own_table(me, Command::Play(cell)).await
    }

    async fn leave(&mut self, me: &Connection<Self>) -> Result<(), HubError> {
        ask_own_table(me, Command::Leave).await
    }

    /// How a game ended, for a player who was away when it did.
    async fn result(
        &mut self,
        me: &Connection<Self>,
        game: String,
    ) -> Result<Option<GameResult>, HubError> {
        me.shared().store.result(game).await
    }

    async fn say(&mut self, me: &Connection<Self>, text: String) -> Result<(), HubError> {
        check_text(&text)?;
        me.to_others(LOBBY, Event::Said(me.user().clone(), text));
        Ok(())
    }

    /// What a player quotes to support, who find it in the log and the admin API.
    async fn support_code(&mut self, me: &Connection<Self>) -> Result<String, HubError> {
        Ok(me.id())
    }

    async fn tip(&mut self, me: &Connection<Self>, to: UserId) -> Result<(), HubError> {
        if !me.server().is_online(&to).await? {
            return Err(HubError::new("That player is not online."));
        }
        let balances = me.shared().store.tip(me.user().clone(), to.clone()).await?;
        let [mine, theirs] = balances.ok_or_else(|| HubError::new("You have no coins."))?;
        me.send(Event::Coins(mine));
        me.clients().to_user(&to, Event::Coins(theirs));
        Ok(())
    }
}

async fn ask_own_table(me: &Connection<Player>, command: Command) -> Result<(), HubError> {
    let table = me.member_of::<Table>();
    let table = table.ok_or_else(|| HubError::new("You are not at a table."))?;
    me.ask::<Table>(table, command).await.map(drop)
}

fn check_not_seated(me: &Connection<Player>) -> Result<(), HubError> {
    match me.member_of::<Table>() {
        Some(_) => Err(HubError::new("You are at a table already.")),
        None => Ok(()),
    }
}

fn check_text(text: &str) -> Result<(), HubError> {
    if text.trim().is_empty() || text.chars().count() > MAX_TEXT {
        return Err(HubError::new(format!("Write 1 to {MAX_TEXT} characters.")));
    }
    Ok(())
}
