//! Who may use the admin API: the holder of a token, and never a page on another origin.

use actix_http::RequestHead;
use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{AUTHORIZATION, ORIGIN};
use actix_web::middleware::Next;
use actix_web::web::Data;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};

use super::error::ApiError;
use super::publish;
use crate::admin::operator::Operator;
use crate::config::Config;
use crate::transport::request::{has_own_origin, names_loopback};

pub(super) async fn guard(
    operator: Data<Operator>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let Err(refusal) = check(&operator.env.config, &request) else {
        return Ok(next.call(request).await?.map_into_boxed_body());
    };
    // The console asks without a token first, to learn whether it needs one.
    if let Some(from) = request.peer_addr()
        && !matches!(refusal, ApiError::NoToken)
    {
        let complaint = format_args!("refused an admin request from {}: {refusal}", from.ip());
        operator
            .env
            .journal
            .complain(log::Level::Warn, None, complaint);
    }
    Ok(request.error_response(refusal))
}

fn check(config: &Config, request: &ServiceRequest) -> Result<(), ApiError> {
    // The path as the router reads it, which is percent-decoded.
    let is_publishing = request.match_info().as_str() == publish::PATH;
    let request = request.head();
    if is_from_another_origin(request) {
        return Err(ApiError::OtherOrigin);
    }
    let (admin, publisher) = (config.admin.token(), config.admin.publisher_token());
    let is_publisher = publisher.is_some_and(|token| check_token(token, request).is_ok());
    match (admin, publisher) {
        _ if is_publisher && is_publishing => Ok(()),
        _ if is_publisher => Err(ApiError::PublishOnly),
        (Some(token), _) => check_token(token, request),
        (None, Some(token)) if is_publishing => check_token(token, request),
        (None, _) if !config.dev => Err(ApiError::Off),
        (None, _) if names_loopback(request) => Ok(()),
        (None, _) => Err(ApiError::OtherHost),
    }
}

/// `Sec-Fetch-Site` decides where a browser sends it, since it holds even if a proxy rewrites
/// `Host`.
fn is_from_another_origin(request: &RequestHead) -> bool {
    let headers = &request.headers;
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.contains_key(ORIGIN) && !has_own_origin(request)
}

fn check_token(expected: &str, request: &RequestHead) -> Result<(), ApiError> {
    const SCHEME: &[u8] = b"bearer ";

    let (_, given) = request
        .headers
        .get(AUTHORIZATION)
        .and_then(|value| value.as_bytes().split_at_checked(SCHEME.len()))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
        .ok_or(ApiError::NoToken)?;
    // Comparing digests hides the token's length as well.
    let [given, expected] = [given.trim_ascii(), expected.as_bytes()].map(|it| digest(&SHA256, it));
    verify_slices_are_equal(given.as_ref(), expected.as_ref()).map_err(|_| ApiError::WrongToken)
}
