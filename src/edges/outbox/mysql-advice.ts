import { codeOf, isRefusal } from './mysql-connection.ts'
import { RUN_INSTALL } from './table.ts'

export const BINARY_LOG =
  'With a binary log, only an admin may. Ask the host to set log_bin_trust_function_creators = 1, or to run what craftbus outbox sql prints.'
const GRANT = 'Give its account the grant that craftbus outbox sql prints.'
const PRIMARY = 'Point outbox.url at the primary, not at a replica. After a failover, the relay finds it by itself.'
const CONNECTIONS = 'Ask the host for more connections, or make the pools of the plugins smaller.'
const BUSY = 'A long transaction or a migration holds the table. Let it finish, or end it.'

const ADVICE: Record<string, string> = {
  ER_NO_SUCH_TABLE: RUN_INSTALL,
  ER_BAD_FIELD_ERROR:
    'Give the table the columns that docs/outbox.md lists, or drop it and run craftbus outbox install.',
  ER_BAD_DB_ERROR: 'Correct the name of the database in outbox.url.',
  ER_ACCESS_DENIED_ERROR: 'Correct the user and password in outbox.url, and add ssl-mode if the account needs TLS.',
  ER_DBACCESS_DENIED_ERROR: GRANT,
  ER_TABLEACCESS_DENIED_ERROR: GRANT,
  ER_OPTION_PREVENTS_STATEMENT: PRIMARY,
  READ_ONLY: PRIMARY,
  ER_BINLOG_STMT_MODE_AND_ROW_ENGINE: "Set the database's binlog_format to MIXED or ROW.",
  ER_BINLOG_CREATE_ROUTINE_NEED_SUPER: BINARY_LOG,
  ER_USER_LIMIT_REACHED:
    'The account has reached a limit. Ask the host to raise it, or give the relay its own account.',
  ER_CON_COUNT_ERROR: CONNECTIONS,
  ER_TOO_MANY_USER_CONNECTIONS: CONNECTIONS,
  ER_LOCK_WAIT_TIMEOUT: BUSY,
  PROTOCOL_SEQUENCE_TIMEOUT: `The database took a query and did not answer. It may be overloaded. Or: ${BUSY}`,
  ER_HOST_NOT_PRIVILEGED: "Let the account connect from the relay's address.",
  ER_HOST_IS_BLOCKED: "Ask the database's admin to flush its host cache.",
  PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED:
    'Add ?ssl-mode=REQUIRED to outbox.url or, on a network that you trust, ?allowPublicKeyRetrieval=true.',
  HANDSHAKE_NO_SSL_SUPPORT: 'Turn on TLS in the database, or take it out of [outbox].',
  HANDSHAKE_SSL_ERROR:
    "Give the issuer of the database's certificate as outbox.ca-file, and use the name that it is for. On a network that you trust, verifyServerCertificate=false skips the check.",
}

export function mysqlAdvice(error: unknown): string {
  const general = isRefusal(error)
    ? "The database is running, and that is its answer. Show it to the database's admin."
    : 'Start the database, or correct outbox.url.'
  return ADVICE[codeOf(error)] ?? general
}
