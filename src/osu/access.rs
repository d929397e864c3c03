//! What all three hubs check when the game's website is behind them: that a token is live
//! while it is connected, and that the build of the game may go online when it calls.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::spectator::SpectatorHub;
use super::{Answer, user_number};
use crate::{Connection, Hub, HubError, LoginError, LoginRequest};

/// How long a connection's build counts as allowed before the website is asked again.
const RECHECK: Duration = Duration::from_mins(1);

/// The MD5 that names a build of the game.
pub(crate) type BuildHash = [u8; 16];

/// The website's accounts. Each answer comes within a deadline.
pub(crate) trait Accounts: Send + Sync {
    /// Whether the token with this `jti` is the user's, and neither revoked nor expired. An upgrade
    /// may get the answer that its negotiate got a moment ago.
    fn token_is_live<'a>(&'a self, id: &'a str, user: i32, upgrading: bool) -> Answer<'a, bool>;

    /// The user that a live token acts as. A token with no `user` needs the scope `delegate`, and
    /// acts as the owner of its OAuth client.
    fn referee<'a>(&'a self, token_id: &'a str, user: Option<i32>) -> Answer<'a, Option<i32>>;

    /// Ends those connections of a user whose token is revoked later.
    fn watch_tokens(&self, user: i32) -> TokenWatch;

    fn checks_builds(&self) -> bool;

    fn may_use_build(&self, user: i32, build: Option<BuildHash>) -> Answer<'_, bool>;

    /// Adds to the history of logins, in the background.
    fn record_login(&self, user: i32, address: IpAddr);

    /// Sets whether the website shows the user as online.
    fn show_online(&self, user: i32, shown: bool) -> Answer<'_, ()>;
}

/// Keeps a user's tokens watched for as long as it lives.
pub(crate) type TokenWatch = Arc<()>;

/// What is attached to a connection that the website has admitted.
struct Client {
    accounts: Arc<dyn Accounts>,
    user: i32,
    build: Option<BuildHash>,
    /// When the build was last allowed, unless it has been refused since.
    allowed_at: Mutex<Option<Instant>>,
    _watch: TokenWatch,
}

/// Refuses a login whose token the website does not know.
pub(super) async fn authorize<H: Hub>(
    accounts: Option<Arc<dyn Accounts>>,
    request: &mut LoginRequest<'_, H>,
) -> Result<(), LoginError> {
    let Some(accounts) = accounts else {
        return Ok(());
    };
    let claims = request.claims();
    let refused =
        || LoginError::unauthorized("the token is revoked, expired or unknown to osu-web");
    let token = claims.token_id().zip(user_number(claims.user()).ok());
    let (id, user) = token.ok_or_else(refused)?;
    let is_live = accounts.token_is_live(id, user, request.header("Upgrade").is_some());
    if !is_live.await.map_err(LoginError::internal)? {
        return Err(refused());
    }
    let build = request.header("X-Osu-Version-Hash").and_then(build_hash);
    // A first play may begin long after the login, when the website is away.
    let is_allowed = H::NAME == SpectatorHub::NAME
        && accounts.checks_builds()
        && (accounts.may_use_build(user, build).await).map_err(LoginError::internal)?;
    request.attach(Client {
        _watch: accounts.watch_tokens(user),
        accounts,
        user,
        build,
        allowed_at: Mutex::new(is_allowed.then(Instant::now)),
    });
    Ok(())
}

/// Refuses a referee whose token the website does not know, and sets the user that it acts as. The
/// token may have no subject.
pub(super) async fn authorize_referee<H: Hub>(
    accounts: Option<Arc<dyn Accounts>>,
    request: &mut LoginRequest<'_, H>,
) -> Result<(), LoginError> {
    let claims = request.claims();
    let subject = Some(claims.user()).filter(|user| !user.as_str().is_empty());
    let user = subject.map(user_number).transpose();
    let user =
        user.map_err(|_| LoginError::unauthorized("the token's sub is not a user's number"))?;
    let id = claims.token_id().unwrap_or_default();
    let referee = match &accounts {
        Some(accounts) => accounts
            .referee(id, user)
            .await
            .map_err(LoginError::internal)?,
        None => user,
    };
    let referee = referee.ok_or_else(|| {
        LoginError::unauthorized("the token is revoked, expired, or acts for nobody")
    })?;
    if let Some(accounts) = accounts {
        request.attach(accounts.watch_tokens(referee));
    }
    request.set_user(referee.to_string().into());
    Ok(())
}

/// The build of the game that a connection comes from, if the website has admitted it.
pub(super) fn build_of<H: Hub>(connection: &Connection<H>) -> Option<BuildHash> {
    connection.attached::<Client>()?.build
}

/// Refuses a call from a build that may not go online.
pub(super) async fn check_build<H: Hub>(
    connection: &Connection<H>,
    method: &str,
) -> Result<(), HubError> {
    let client = connection.attached::<Client>();
    let Some(client) = client.filter(|client| client.accounts.checks_builds()) else {
        return Ok(());
    };
    // Frames come too often to cost a query, so they go by the last verdict.
    let is_frames = method.starts_with("SendFrameData");
    let allowed_at = *client.allowed_at.lock();
    let mut allowed = allowed_at.is_some();
    if !is_frames && allowed_at.is_none_or(|at| at.elapsed() >= RECHECK) {
        let answer = client.accounts.may_use_build(client.user, client.build);
        // While the website cannot answer, a build that it has allowed stays allowed.
        allowed = match answer.await {
            Err(_) if allowed => true,
            answer => answer.map_err(HubError::internal)?,
        };
        *client.allowed_at.lock() = allowed.then(Instant::now);
    }
    allowed.then_some(()).ok_or_else(|| {
        HubError::named(
            "InvalidStateException",
            "Realtime online functionality is not supported on this version of the game. Please \
             upgrade to the latest version.",
        )
    })
}

/// Reads `X-Osu-Version-Hash`. It is the hash alone, or a longer token in which the hash starts 82
/// characters from the end.
pub(super) fn build_hash(header: &str) -> Option<BuildHash> {
    let hex = match header.len().checked_sub(82) {
        Some(start) => header.get(start..start + 32)?,
        None => header,
    };
    let is_hash = hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    let number = u128::from_str_radix(hex, 16).ok().filter(|_| is_hash);
    number.map(u128::to_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_hash_stands_alone_or_within_a_longer_token() {
        let (hex, rest) = ("aB".repeat(16), "0".repeat(50));
        for header in [
            hex.clone(),
            format!("{hex}{rest}"),
            format!("xyz{hex}{rest}"),
        ] {
            assert_eq!(build_hash(&header), Some([0xab; 16]), "{header}");
        }
        for header in [
            "",
            "ab",
            &format!("{hex}0"),
            &format!("+{}", &hex[1..]),
            &"é".repeat(50),
        ] {
            assert_eq!(build_hash(header), None, "{header}");
        }
    }
}
