//! Enums that travel as their integer.

/// Declares an enum that is its integer in both protocols. The first variant is the default.
///
/// The game's decoder takes any integer, so the enum gains a variant `Undefined(i32)`, and it is up
/// to each method to refuse that.
macro_rules! int_enum {
    (
        $(#[$meta:meta])*
        $vis:vis enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $value:literal),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(from = "i32", into = "i32")]
        $vis enum $name {
            $($(#[$variant_meta])* $variant,)+
            Undefined(i32),
        }

        impl Default for $name {
            fn default() -> Self {
                [$(Self::$variant),+][0]
            }
        }

        impl From<i32> for $name {
            fn from(value: i32) -> Self {
                match value {
                    $($value => Self::$variant,)+
                    other => Self::Undefined(other),
                }
            }
        }

        impl From<$name> for i32 {
            fn from(value: $name) -> Self {
                match value {
                    $($name::$variant => $value,)+
                    $name::Undefined(other) => other,
                }
            }
        }
    };
}

pub(crate) use int_enum;
