//! Between the domain's types and the wire's. A message that makes no sense is refused here, once.

use std::collections::BTreeMap;

use bytes::Bytes;
use herd_arena::PlayerSpec;
use herd_jobs::{BlobHash, ModelRef, pack_moves};
use herd_rules::{Game, Move};

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("the message lacks its {0}")]
    Missing(&'static str),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Damaged(#[from] prost::DecodeError),
}

fn invalid(cause: impl ToString) -> WireError {
    WireError::Invalid(cause.to_string())
}

/// A type that travels as `W`.
pub trait Convert<W>: Sized {
    fn to_wire(&self) -> W;

    fn from_wire(wire: W) -> Result<Self, WireError>;
}

/// A type that travels, and is stored, as a whole message.
pub trait Message: Convert<Self::Wire> {
    type Wire: prost::Message + Default;

    fn encode(&self) -> Vec<u8> {
        prost::Message::encode_to_vec(&self.to_wire())
    }

    fn decode(bytes: &[u8]) -> Result<Self, WireError> {
        Self::from_wire(<Self::Wire as prost::Message>::decode(bytes)?)
    }
}

/// Pairs each type with the wire's message of the same name, or of the name after `as`. Where fields are listed,
/// they are converted one by one; any other type implements [`Convert`] by hand.
macro_rules! messages {
    ($($name:ident $(as $wire:ident)? $({ $($field:ident $(as $wire_field:ident)?),* })?;)*) => {
        $(messages!(@one $name [$($wire)? $name] $({ $($field [$($wire_field)? $field]),* })?);)*
    };
    (@one $name:ident [$wire:ident $($unused:ident)?] { $($field:ident [$wire_field:ident $($other:ident)?]),* }) => {
        impl Convert<wire::$wire> for $name {
            fn to_wire(&self) -> wire::$wire {
                wire::$wire { $($wire_field: self.$field.to_wire()),* }
            }

            fn from_wire(wire: wire::$wire) -> Result<$name, WireError> {
                Ok($name { $($field: Convert::from_wire(wire.$wire_field)?),* })
            }
        }
        messages!(@one $name [$wire]);
    };
    (@one $name:ident [$wire:ident $($unused:ident)?]) => {
        impl super::Message for $name {
            type Wire = wire::$wire;
        }

        /// Any field that is a message may be left out, even where it is required.
        impl Convert<Option<wire::$wire>> for $name {
            fn to_wire(&self) -> Option<wire::$wire> {
                Some(self.to_wire())
            }

            fn from_wire(wire: Option<wire::$wire>) -> Result<$name, WireError> {
                $name::from_wire(wire.ok_or(WireError::Missing(stringify!($wire)))?)
            }
        }
    };
}

/// Pairs each enum with the wire's, whose variants have the same names.
macro_rules! enums {
    ($($name:ident as $wire:ty { $($variant:ident),* };)*) => {$(
        impl Convert<i32> for $name {
            fn to_wire(&self) -> i32 {
                match self {
                    $($name::$variant => <$wire>::$variant.into()),*
                }
            }

            fn from_wire(wire: i32) -> Result<$name, WireError> {
                type Wire = $wire;
                Ok(match Wire::try_from(wire).map_err(super::invalid)? {
                    $(Wire::$variant => $name::$variant),*
                })
            }
        }
    )*};
}

mod cluster;
mod games;
mod jobs;

macro_rules! unchanged {
    ($($name:ty),*) => {$(
        impl Convert<$name> for $name {
            fn to_wire(&self) -> $name {
                self.clone()
            }

            fn from_wire(wire: $name) -> Result<$name, WireError> {
                Ok(wire)
            }
        }
    )*};
}
unchanged!(bool, u32, i32, u64, f32, f64, String);

macro_rules! as_text {
    ($($name:ty),*) => {$(
        impl Convert<String> for $name {
            fn to_wire(&self) -> String {
                self.to_string()
            }

            fn from_wire(wire: String) -> Result<$name, WireError> {
                wire.parse().map_err(invalid)
            }
        }
    )*};
}
as_text!(BlobHash, Game, ModelRef, PlayerSpec);

/// The wire has empty text for none.
impl<T: Convert<String>> Convert<String> for Option<T> {
    fn to_wire(&self) -> String {
        self.as_ref().map(T::to_wire).unwrap_or_default()
    }

    fn from_wire(wire: String) -> Result<Self, WireError> {
        (!wire.is_empty()).then(|| T::from_wire(wire)).transpose()
    }
}

impl Convert<u32> for Move {
    fn to_wire(&self) -> u32 {
        self.bits().into()
    }

    fn from_wire(wire: u32) -> Result<Move, WireError> {
        wire.try_into().map(Move::from_bits).map_err(|_| invalid(format!("{wire} is not a move")))
    }
}

impl Convert<Bytes> for Vec<Move> {
    fn to_wire(&self) -> Bytes {
        pack_moves(self).into()
    }

    fn from_wire(wire: Bytes) -> Result<Self, WireError> {
        let (moves, []) = wire.as_chunks() else { return Err(invalid("a game does not have whole moves")) };
        Ok(moves.iter().map(|&pair| Move::from_bits(u16::from_le_bytes(pair))).collect())
    }
}

impl<T: Convert<W>, W> Convert<Option<W>> for Option<T> {
    fn to_wire(&self) -> Option<W> {
        self.as_ref().map(T::to_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self, WireError> {
        wire.map(T::from_wire).transpose()
    }
}

impl<T: Convert<W>, W> Convert<Vec<W>> for Vec<T> {
    fn to_wire(&self) -> Vec<W> {
        self.iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, WireError> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<K: Convert<String> + Ord, T: Convert<W>, W> Convert<BTreeMap<String, W>> for BTreeMap<K, T> {
    fn to_wire(&self) -> BTreeMap<String, W> {
        self.iter().map(|(key, value)| (key.to_wire(), value.to_wire())).collect()
    }

    fn from_wire(wire: BTreeMap<String, W>) -> Result<Self, WireError> {
        wire.into_iter().map(|(key, value)| Ok((K::from_wire(key)?, T::from_wire(value)?))).collect()
    }
}
