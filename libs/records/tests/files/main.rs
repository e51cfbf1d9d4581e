//! Reading and writing, through the crate's public interface.

mod archives;
mod containers;
mod damage;
mod errors;
mod layouts;
mod lists;
mod long_files;
mod notations;
mod real_files;
mod results;
mod streams;
mod support;
mod tables;
mod text;
mod writing;
