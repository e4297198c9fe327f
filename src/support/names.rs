//! The names by which front ends and files refer to the variants of an enum.

/// Implements `name` and `FromStr` for an enum without fields. `$parameter` is the name in the
/// error for an unknown string.
macro_rules! impl_names {
    ($enum:ident, $parameter:literal, { $($variant:ident: $name:literal),+ $(,)? }) => {
        impl $enum {
            /// The lowercase name of this variant, which [`str::parse`] accepts.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }

        impl std::str::FromStr for $enum {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                match name {
                    $($name => Ok(Self::$variant),)+
                    _ => Err($crate::Error::invalid_parameter(
                        $parameter,
                        name,
                        format_args!("must be one of {:?}", [$($name),+]),
                    )),
                }
            }
        }
    };
}
pub(crate) use impl_names;
