//! What each grok name stands for.
//!
//! A name matches what it matches in Logstash, so that patterns can be carried over. Where Logstash cuts a value short
//! or runs past it, the definition here takes just the value, and a comment says so. Word boundaries are ASCII, since
//! Unicode ones keep the fast engines from lines that have other characters.

pub(super) const PATTERNS: &[(&str, &str)] = &[
    // Logstash's has no letters beyond ASCII, and so skips a word that has one.
    ("WORD", r"\b\w+\b"),
    ("NOTSPACE", r"[[:^space:]]+"),
    ("SPACE", r"[[:space:]]*"),
    ("DATA", r"(?s:.*?)"),
    ("GREEDYDATA", r"(?s:.*)"),
    ("INT", r"[+-]?[0-9]+"),
    ("POSINT", r"(?-u:\b)[1-9][0-9]*(?-u:\b)"),
    ("NONNEGINT", r"(?-u:\b)[0-9]+(?-u:\b)"),
    ("NUMBER", r"[+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"),
    ("BASE10NUM", r"%{NUMBER}"),
    // Logstash's ends at the zero of `0X1F`.
    ("BASE16NUM", r"[+-]?(?:0[xX])?[[:xdigit:]]+"),
    ("BASE16FLOAT", r"(?-u:\b)[+-]?(?:0x)?(?:[[:xdigit:]]+(?:\.[[:xdigit:]]*)?|\.[[:xdigit:]]+)(?-u:\b)"),
    ("QUOTEDSTRING", r#"(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`)"#),
    ("QS", r"%{QUOTEDSTRING}"),
    ("UUID", r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"),
    ("URN", r"urn:[[:alnum:]][[:alnum:]-]{0,31}:(?:[[:alnum:]!#$'()*+,./:;=?@_-]|%[[:xdigit:]]{2})+"),
    ("USERNAME", r"[a-zA-Z0-9._-]+"),
    ("USER", r"%{USERNAME}"),
    // The parts of an address or a host name have no limit on their length, which would multiply the regex's size.
    ("EMAILLOCALPART", r"[[:word:]!#$%&'*+/=?^`{|}~-]+(?:\.[[:word:]!#$%&'*+/=?^`{|}~-]+)*"),
    ("EMAILADDRESS", r"%{EMAILLOCALPART}@%{HOSTNAME}"),
    ("HTTPDUSER", r"%{EMAILADDRESS}|%{USER}"),
    ("CISCOMAC", r"[[:xdigit:]]{4}(?:\.[[:xdigit:]]{4}){2}"),
    ("WINDOWSMAC", r"[[:xdigit:]]{2}(?:-[[:xdigit:]]{2}){5}"),
    ("COMMONMAC", r"[[:xdigit:]]{2}(?::[[:xdigit:]]{2}){5}"),
    ("MAC", r"%{COMMONMAC}|%{WINDOWSMAC}|%{CISCOMAC}"),
    ("OCTET", r"25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9]"),
    ("IPV4", r"(?:%{OCTET}\.){3}%{OCTET}"),
    ("HEXTET", r"[0-9A-Fa-f]{1,4}"),
    // Logstash's ends at the first dot of `::ffff:192.0.2.1`, and takes all the text after `%` for the zone.
    (
        "IPV6",
        concat!(
            r"(?:(?:%{HEXTET}:){6}(?:%{IPV4}(?-u:\b)|%{HEXTET}:%{HEXTET})",
            r"|(?:%{HEXTET}(?::%{HEXTET}){0,6})?::(?:(?:%{HEXTET}:){0,6}(?:%{IPV4}(?-u:\b)|%{HEXTET}))?)",
            r"(?:%[[:word:]]+(?:[.-][[:word:]]+)*)?",
        ),
    ),
    ("IP", r"%{IPV4}|%{IPV6}"),
    ("HOSTNAME", r"(?-u:\b)[[:alnum:]][[:alnum:]-]*(?:\.[[:alnum:]][[:alnum:]-]*)*\.?"),
    // An address that runs on into a word is a host name, unless no host name can start there, as after `_`.
    ("IPORHOST", r"%{IPV6}|%{IPV4}(?-u:\b)|%{HOSTNAME}|%{IPV4}"),
    ("HOSTPORT", r"%{IPORHOST}:%{POSINT}"),
    ("UNIXPATH", r"(?:/[\w%!$@:.,+~-]*)+"),
    ("WINPATH", r"(?:[A-Za-z]+:|\\)\\[^?*]*"),
    ("PATH", r"%{UNIXPATH}|%{WINPATH}"),
    ("TTY", r"/dev/(?:pts|tty)[[:word:]]*/?[0-9]+"),
    ("URIPROTO", r"[A-Za-z][A-Za-z0-9+.-]+"),
    ("URIHOST", r"%{IPORHOST}(?::%{POSINT})?"),
    ("URIPATH", r#"/[[:graph:]--["<>?\[\\\]^`|]]*"#),
    ("URIQUERY", r#"[[:graph:]--["\\^`]]*"#),
    ("URIPARAM", r"\?%{URIQUERY}"),
    ("URIPATHPARAM", r"%{URIPATH}%{URIPARAM}?"),
    ("URI", r"%{URIPROTO}://(?:%{USER}(?::[^@]*)?@)?%{URIHOST}?%{URIPATHPARAM}?"),
    // The names are English or German.
    (
        "MONTH",
        concat!(
            r"(?-u:\b)(?:[Jj](?:an(?:uary?)?|un[ei]?|ul[iy]?)|[Ff]eb(?:ruary?)?|[Mm](?:[aä]?r(?:ch|z)?|a[iy]?)",
            r"|[Aa](?:pr(?:il)?|ug(?:ust)?)|[Ss]ep(?:tember)?|[Oo][ck]?t(?:ober)?|[Nn]ov(?:ember)?",
            r"|[Dd]e[cz](?:ember)?)(?-u:\b)",
        ),
    ),
    // Logstash's ends after the 1 of 12, unless what follows it forces it on.
    ("MONTHNUM", r"1[0-2]|0?[1-9]"),
    ("MONTHNUM2", r"1[0-2]|0[1-9]"),
    ("MONTHDAY", r"[12][0-9]|3[01]|0?[1-9]"),
    ("DAY", r"(?:Mon|Fri|Sun)(?:day)?|Tue(?:sday)?|Wed(?:nesday)?|Thu(?:rsday)?|Sat(?:urday)?"),
    ("YEAR", r"[0-9]{2}(?:[0-9]{2})?"),
    ("HOUR", r"2[0-3]|[01]?[0-9]"),
    ("MINUTE", r"[0-5][0-9]"),
    // Logstash's ends after the 6 of a leap second.
    ("SECOND", r"(?:60|[0-5]?[0-9])(?:[.,:][0-9]+)?"),
    ("TIME", r"%{HOUR}:%{MINUTE}:%{SECOND}"),
    ("DATE_US", r"%{MONTHNUM}[/-]%{MONTHDAY}[/-]%{YEAR}"),
    ("DATE_EU", r"%{MONTHDAY}[./-]%{MONTHNUM}[./-]%{YEAR}"),
    ("DATE", r"%{DATE_US}|%{DATE_EU}"),
    ("DATESTAMP", r"%{DATE}[- ]%{TIME}"),
    ("TZ", r"UTC|[ACEMP][DS]T"),
    ("DATESTAMP_RFC822", r"%{DAY} %{MONTH} %{MONTHDAY} %{YEAR} %{TIME} %{TZ}"),
    ("DATESTAMP_RFC2822", r"%{DAY}, %{MONTHDAY} %{MONTH} %{YEAR} %{TIME} %{ISO8601_TIMEZONE}"),
    ("DATESTAMP_OTHER", r"%{DAY} %{MONTH} %{MONTHDAY} %{TIME} %{TZ} %{YEAR}"),
    ("DATESTAMP_EVENTLOG", r"%{YEAR}%{MONTHNUM2}%{MONTHDAY}%{HOUR}%{MINUTE}%{SECOND}"),
    // Logstash's has no `+01`, and a time that lost its zone would be another time.
    ("ISO8601_TIMEZONE", r"Z|[+-](?:%{HOUR}:?%{MINUTE}|(?:[01][0-9]|2[0-3])(?-u:\b))"),
    ("ISO8601_SECOND", r"%{SECOND}"),
    ("TIMESTAMP_ISO8601", r"%{YEAR}-%{MONTHNUM}-%{MONTHDAY}[T ]%{HOUR}:?%{MINUTE}(?::?%{SECOND})?%{ISO8601_TIMEZONE}?"),
    ("HTTPDATE", r"%{MONTHDAY}/%{MONTH}/%{YEAR}:%{TIME} %{INT}"),
    ("HTTPDERROR_DATE", r"%{DAY} %{MONTH} %{MONTHDAY} %{TIME} %{YEAR}"),
    ("SYSLOGTIMESTAMP", r"%{MONTH} +%{MONTHDAY} %{TIME}"),
    ("SYSLOGHOST", r"%{IPORHOST}"),
    ("SYSLOGFACILITY", r"<%{NONNEGINT:facility:int}.%{NONNEGINT:priority:int}>"),
    ("PROG", r"[[:graph:]--[\[\]]]+"),
    ("SYSLOGPROG", r"%{PROG:program}(?:\[%{POSINT:pid:int}\])?"),
    ("SYSLOGBASE", r"%{SYSLOGTIMESTAMP:timestamp} (?:%{SYSLOGFACILITY} )?%{SYSLOGHOST:logsource} %{SYSLOGPROG}:"),
    ("JAVACLASS", r"(?:[a-zA-Z$_][a-zA-Z$_0-9]*\.)*[a-zA-Z$_][a-zA-Z$_0-9]*"),
    ("JAVAMETHOD", r"<init>|<clinit>|[[:alpha:]$_][[:word:]$]*"),
    ("JAVAFILE", r"[[:word:]$. -]+"),
    (
        "LOGLEVEL",
        concat!(
            r"[Tt]race|[Dd]ebug|[Ii]nfo?(?:rmation)?|[Nn]otice|[Ww]arn?(?:ing)?|[Ee]rr?(?:or)?|[Ss]evere",
            r"|[Cc]rit?(?:ical)?|[Ff]atal|[Aa]lert|[Ee]merg(?:ency)?",
            r"|TRACE|DEBUG|INFO?(?:RMATION)?|NOTICE|WARN?(?:ING)?|ERR?(?:OR)?|SEVERE",
            r"|CRIT?(?:ICAL)?|FATAL|ALERT|EMERG(?:ENCY)?",
        ),
    ),
    // The first three fields take any text, which is quicker than Logstash's and has room for nginx's `unix:`.
    (
        "COMMONAPACHELOG",
        concat!(
            r"%{NOTSPACE:clientip} %{NOTSPACE:ident} %{NOTSPACE:auth} \[%{HTTPDATE:timestamp}\] ",
            r#""(?:%{WORD:verb} %{NOTSPACE:request}(?: HTTP/%{NUMBER:httpversion})?|%{DATA:rawrequest})" "#,
            r"(?:-|%{INT:response:int}) (?:-|%{INT:bytes:int})",
        ),
    ),
    ("UNQUOTED", r#"(?:[^"\\]|\\.)*"#),
    ("COMBINEDAPACHELOG", r#"%{COMMONAPACHELOG} "%{UNQUOTED:referrer}" "%{UNQUOTED:agent}""#),
    ("HTTPD_COMMONLOG", r"%{COMMONAPACHELOG}"),
    ("HTTPD_COMBINEDLOG", r"%{COMBINEDAPACHELOG}"),
];
