//! What a signed token says, and the checks on it.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{TokenError, TokenRules};
use crate::config::TokenConfig;
use crate::rules::ids::UserId;

/// The longest `sub` or `jti`, in bytes. Both end up in logs and in the keys of tables.
pub(crate) const MAX_ID_BYTES: usize = 256;

/// The end of the year 9999, the last time that can be printed. Later times are read as this one.
const LAST_SECOND: f64 = 253_402_300_799.0;

/// The claims of a verified token.
#[derive(Clone)]
pub struct Claims {
    user: UserId,
    token_id: Option<Box<str>>,
    /// Kept as JSON text, which is several times smaller than a parsed tree.
    payload: Box<str>,
    expires_at: SystemTime,
    fingerprint: u64,
}

/// How claims cross nodes. They are not `Deserialize` themselves, so that no route reads any from a
/// request's body.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(remote = "Claims")]
pub(crate) struct StoredClaims {
    user: UserId,
    token_id: Option<Box<str>>,
    payload: Box<str>,
    expires_at: SystemTime,
    fingerprint: u64,
}

impl Claims {
    /// The user that the token was issued to: its `sub`, or the claim that `--jwt-user-claim`
    /// names.
    pub fn user(&self) -> &UserId {
        &self.user
    }

    /// The token's own id, if it has one: its `jti`, or Microsoft Entra's `uti`.
    pub fn token_id(&self) -> Option<&str> {
        self.token_id.as_deref()
    }

    /// The claim called `name`, or `None` if it is missing or is not a `T`.
    ///
    /// Each call parses the token's payload, so keep a result that is needed often.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let mut payload: Map<String, Value> = serde_json::from_str(&self.payload).ok()?;
        serde_json::from_value(payload.remove(name)?).ok()
    }

    /// The same claims, speaking for another user.
    pub(crate) fn for_user(&self, user: UserId) -> Self {
        Self {
            user,
            ..self.clone()
        }
    }

    /// When the token stops being accepted, leeway included.
    pub(crate) fn expires_at(&self) -> SystemTime {
        self.expires_at
    }

    /// A hash that tells tokens apart without revealing them. It is the same on every node.
    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Checks the JSON `payload` of a token whose signature is good.
    pub(super) fn check(
        payload: &[u8],
        fingerprint: u64,
        config: &TokenConfig,
        rules: TokenRules,
        now: SystemTime,
    ) -> Result<Self, TokenError> {
        let payload = Payload(serde_json::from_slice(payload).map_err(|_| TokenError::Malformed)?);
        let leeway = config.jwt_leeway.as_secs_f64();

        let expiry = payload
            .seconds("exp")?
            .ok_or_else(|| TokenError::MissingClaim("exp".into()))?;
        let expires_at = time(expiry + leeway);
        if now >= expires_at {
            return Err(TokenError::Expired);
        }
        if payload
            .seconds("nbf")?
            .is_some_and(|start| now < time(start - leeway))
        {
            return Err(TokenError::NotYetValid);
        }
        let is_ours = |given: &[String]| rules.accepts_audience(config, given);
        payload.require("aud", is_ours, TokenError::WrongAudience)?;
        if let Some(issuer) = &config.jwt_issuer {
            payload.require("iss", |it| it.contains(issuer), TokenError::WrongIssuer)?;
        }
        let user = payload.id(&config.jwt_user_claim)?;
        let user = user.or(rules.optional_subject.then(String::new));
        let user = user.ok_or_else(|| TokenError::MissingClaim(config.jwt_user_claim.clone()))?;
        let token_id = payload.id("jti")?.or_else(|| payload.id("uti").ok()?);
        if rules
            .required_scope(config)
            .is_some_and(|scope| !payload.grants(scope))
        {
            return Err(TokenError::MissingScope);
        }
        Ok(Self {
            user: user.as_str().into(),
            token_id: token_id.map(Into::into),
            // The text is copied, because shrinking it in place would fragment the heap.
            payload: Value::Object(payload.0).to_string().as_str().into(),
            expires_at,
            fingerprint,
        })
    }
}

impl fmt::Debug for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The other claims may be personal data.
        f.debug_struct("Claims")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

/// Reads claims as real issuers write them: numbers for text, and text for numbers.
struct Payload(Map<String, Value>);

impl Payload {
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    fn seconds(&self, name: &str) -> Result<Option<f64>, TokenError> {
        let Some(value) = self.get(name) else {
            return Ok(None);
        };
        let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        seconds
            .filter(|it| it.is_finite())
            .map(Some)
            .ok_or_else(|| TokenError::BadClaim(name.into()))
    }

    fn id(&self, name: &str) -> Result<Option<String>, TokenError> {
        match self.get(name).map(text) {
            None => Ok(None),
            Some(Some(id)) if id.trim().is_empty() => Ok(None),
            Some(Some(id)) if id.len() <= MAX_ID_BYTES => Ok(Some(id)),
            Some(_) => Err(TokenError::BadClaim(name.into())),
        }
    }

    /// The values of a claim that is either one value or an array.
    fn list(&self, name: &str) -> impl Iterator<Item = String> {
        let values = match self.get(name) {
            Some(Value::Array(values)) => values.as_slice(),
            Some(value) => std::slice::from_ref(value),
            None => &[],
        };
        values.iter().filter_map(text)
    }

    /// Requires that the claim's values, of which there may be none, are accepted.
    fn require(
        &self,
        name: &str,
        accepts: impl Fn(&[String]) -> bool,
        mismatch: fn(String) -> TokenError,
    ) -> Result<(), TokenError> {
        let given: Vec<_> = self.list(name).collect();
        if accepts(&given) {
            Ok(())
        } else if self.get(name).is_none() {
            Err(TokenError::MissingClaim(name.into()))
        } else {
            Err(mismatch(given.join(" ")))
        }
    }

    fn grants(&self, scope: &str) -> bool {
        let mut granted = ["scopes", "scope", "scp"]
            .into_iter()
            .flat_map(|name| self.list(name));
        granted.any(|scopes| scopes.split(' ').any(|it| it == scope))
    }
}

/// A string, or a whole number in decimal. Floats are refused: two ids could round to one.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

fn time(seconds: f64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, LAST_SECOND))
}
