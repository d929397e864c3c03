//! What one hub asks of a token, where that differs from the server's settings.

use crate::config::TokenConfig;

/// What a hub asks of a token, as its [`Hub::TOKENS`](crate::Hub::TOKENS). The keys, the issuer
/// and the times are checked alike for every hub.
///
/// ```
/// # use oneseat::TokenRules;
/// const TOKENS: TokenRules = TokenRules::new().scope("tournaments").audience(&["tools"]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct TokenRules {
    scope: Option<&'static str>,
    audience: Option<&'static [&'static str]>,
    pub(super) optional_subject: bool,
}

impl TokenRules {
    /// The server's own rules: `--jwt-scope`, `--jwt-audience`, and a `sub`.
    pub const fn new() -> Self {
        Self {
            scope: None,
            audience: None,
            optional_subject: false,
        }
    }

    /// Requires this scope in place of `--jwt-scope`.
    pub const fn scope(mut self, scope: &'static str) -> Self {
        self.scope = Some(scope);
        self
    }

    /// Requires one of these audiences in place of `--jwt-audience`. With none, any will do.
    pub const fn audience(mut self, accepted: &'static [&'static str]) -> Self {
        self.audience = Some(accepted);
        self
    }

    /// Lets a token with no `sub`, such as a service's, reach
    /// [`Hub::authorize`](crate::Hub::authorize) with an empty user id. The token is refused unless
    /// that hook calls [`set_user`](crate::LoginRequest::set_user).
    pub const fn optional_subject(mut self) -> Self {
        self.optional_subject = true;
        self
    }

    pub(super) fn required_scope(self, config: &TokenConfig) -> Option<&str> {
        self.scope.or(config.jwt_scope.as_deref())
    }

    /// Whether a token with these audiences is meant for the hub.
    pub(super) fn accepts_audience(self, config: &TokenConfig, given: &[String]) -> bool {
        let is_given = |accepted: &str| given.iter().any(|it| it == accepted);
        match self.audience {
            Some(accepted) => accepted.is_empty() || accepted.iter().copied().any(is_given),
            None if config.jwt_no_audience => given.is_empty() || config.audiences().any(is_given),
            // Only a server under `--dev` starts without an audience.
            None => config.audiences().next().is_none() || config.audiences().any(is_given),
        }
    }
}
