//! Tables of the settings that only some kinds of listener or output have a use for.

/// Defines an enum with a variant for each row. A row gives the field's name in the API, the test of whether a
/// description sets it, and what to tell a user who sets it for a kind that has no use for it.
macro_rules! settings {
    ($(#[$doc:meta])* $name:ident of $owner:ty { $($variant:ident: $field:literal, $is_set:expr, $refusal:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = concat!("The field `", $field, "`.")] $variant,)*
        }

        impl $name {
            /// The name of its field, as [`Error::Invalid`](crate::Error::Invalid) gives it.
            pub const fn field(self) -> &'static str {
                match self {
                    $(Self::$variant => $field,)*
                }
            }

            /// Says which kinds do have a use for it.
            pub const fn refusal(self) -> &'static str {
                match self {
                    $(Self::$variant => $refusal,)*
                }
            }

            /// Refuses a description that sets anything but the `usable` settings.
            pub(crate) fn allow_only(usable: &[Self], description: &$owner) -> Result<(), crate::base::error::Error> {
                $(
                    let is_set: fn(&$owner) -> bool = $is_set;
                    if is_set(description) && !usable.contains(&Self::$variant) {
                        return Err(crate::base::error::Error::invalid($field, $refusal));
                    }
                )*
                Ok(())
            }
        }
    };
}

pub(super) use settings;
