//! Elo, intervals and tests of significance
