//! Why an operator's request fails, as a status and a JSON body.

use actix_web::http::{StatusCode, header};
use actix_web::web::Json;
use actix_web::{HttpResponse, ResponseError};
use serde::{Deserialize, Serialize};

use crate::admin::operator::OperatorError;

pub(super) type Answer<T> = Result<Json<T>, ApiError>;

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error("the admin API is off: start the server with ONESEAT_ADMIN_TOKEN set")]
    Off,
    #[error("no admin token: send `Authorization: Bearer <token>`")]
    NoToken,
    #[error("the admin token is wrong")]
    WrongToken,
    #[error("this token may only publish")]
    PublishOnly,
    #[error("a page on another origin may not use the admin API")]
    OtherOrigin,
    #[error("with no admin token, the Host header must be localhost or a loopback address")]
    OtherHost,
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    NotFound(String),
    #[error("no such route; in an id, write a slash as %2F and a percent sign as %25")]
    NoRoute,
    #[error("this route takes {0}")]
    WrongMethod(String),
    #[error(transparent)]
    Unavailable(#[from] OperatorError),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ErrorBody {
    pub error: String,
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        match self {
            Self::NoToken | Self::WrongToken => StatusCode::UNAUTHORIZED,
            Self::Off | Self::PublishOnly | Self::OtherOrigin | Self::OtherHost => {
                StatusCode::FORBIDDEN
            }
            Self::BadInput(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NoRoute | Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod(_) => StatusCode::METHOD_NOT_ALLOWED,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        match self {
            Self::NoToken | Self::WrongToken => {
                response.insert_header((header::WWW_AUTHENTICATE, "Bearer"))
            }
            Self::WrongMethod(allowed) => response.insert_header((header::ALLOW, allowed.as_str())),
            Self::Unavailable(_) => response.insert_header((header::RETRY_AFTER, "1")),
            _ => &mut response,
        }
        .json(ErrorBody {
            error: self.to_string(),
        })
    }
}
