//! Paths such as `user.password` in `EXCEPT` and `REPLACE`, where sqlparser takes only plain names.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use std::collections::BTreeMap;

const LISTS: [Keyword; 3] = [Keyword::EXCEPT, Keyword::EXCLUDE, Keyword::REPLACE];

/// The keys that follow a name, by the place of that name.
pub(super) type NestedNames = BTreeMap<Location, Vec<String>>;

/// Takes the keys after such names out of a query's tokens.
pub(super) fn take(tokens: Vec<TokenWithSpan>) -> (Vec<TokenWithSpan>, NestedNames) {
    let (mut kept, mut names) = (Vec::<TokenWithSpan>::new(), NestedNames::new());
    // For each open parenthesis, the keyword of the list that it starts, if it follows a star or such a list.
    let (mut lists, mut follows_star) = (Vec::new(), false);
    let (mut rest, mut keyword_after_star) = (&tokens[..], None);
    while let [token, after @ ..] = rest {
        rest = after;
        if matches!(token.token, Token::Whitespace(_)) {
            kept.push(token.clone());
            continue;
        }
        let (was_after_star, opens) = (std::mem::take(&mut follows_star), keyword_after_star.take());
        match &token.token {
            Token::Mul => follows_star = true,
            Token::LParen => lists.push(opens),
            Token::RParen => follows_star = lists.pop().flatten().is_some(),
            Token::Word(word) if was_after_star && LISTS.contains(&word.keyword) => {
                keyword_after_star = Some(word.keyword)
            }
            Token::Word(_) => {
                let is_target = match lists.last().copied().flatten() {
                    Some(Keyword::EXCEPT | Keyword::EXCLUDE) => true,
                    Some(Keyword::REPLACE) => {
                        let mut before = kept.iter().rev().map(|earlier| &earlier.token);
                        let last = before.find(|earlier| !matches!(earlier, Token::Whitespace(_)));
                        matches!(last, Some(Token::Word(word)) if word.keyword == Keyword::AS)
                    }
                    _ => false,
                };
                if is_target {
                    let (inward, after_path) = keys_after(rest);
                    names.insert(token.span.start, inward);
                    rest = after_path;
                }
            }
            _ => {}
        }
        kept.push(token.clone());
    }
    (kept, names)
}

/// The keys of a leading `.a.b` or `['a']['b']`, and the tokens after them.
fn keys_after(mut tokens: &[TokenWithSpan]) -> (Vec<String>, &[TokenWithSpan]) {
    let mut keys = Vec::new();
    loop {
        let (key, len) = match [0, 1, 2].map(|at| tokens.get(at).map(|token| &token.token)) {
            [Some(Token::Period), Some(Token::Word(key)), _] => (&key.value, 2),
            [Some(Token::LBracket), Some(Token::SingleQuotedString(key)), Some(Token::RBracket)] => (key, 3),
            _ => return (keys, tokens),
        };
        keys.push(key.clone());
        tokens = &tokens[len..];
    }
}
