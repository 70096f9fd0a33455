import { printable } from './text.ts'

/** `console` and pino both fit. */
export interface Logger {
  debug(message: string, ...details: unknown[]): void
  info(message: string, ...details: unknown[]): void
  warn(message: string, ...details: unknown[]): void
  error(message: string, ...details: unknown[]): void
}

type Level = keyof Logger

/** Writes one line that is safe for a terminal, with the error where this logger looks for it. */
export function log(logger: Logger, level: Level, message: string, error?: unknown): void {
  try {
    write(logger, level, printable(message), error)
  } catch {
    // A logger's own fault has nowhere to go, and must not reach the game server whose event this was.
  }
}

function write(logger: Logger, level: Level, line: string, error: unknown): void {
  if (error === undefined) logger[level](line)
  // pino takes fields first and drops arguments after the message.
  else if ('bindings' in logger) (logger[level] as (fields: unknown, line: string) => void)({ err: error }, line)
  // console would let a "%s" in the line swallow the error.
  else logger[level](logger === console ? line.replaceAll('%', '%%') : line, error)
}

/** Runs a user's callback, and logs its throw or rejection instead of passing it on. */
export function guard<T>(logger: Logger, what: string, callback: (value: T) => unknown, value: T): void {
  try {
    const result = callback(value) as PromiseLike<unknown> | undefined
    if (typeof result?.then === 'function')
      result.then(undefined, (error) => log(logger, 'warn', `${what} failed`, error))
  } catch (error) {
    log(logger, 'warn', `${what} failed`, error)
  }
}

const QUIET_MS = 10_000

/** Logs the first of a kind at once, and sums up its repeats every ten seconds. Keys must come from a bounded set. */
export class QuietLog {
  readonly #logger: Logger
  readonly #kinds = new Map<string, { line: string; repeats: number; timer: NodeJS.Timeout }>()

  constructor(logger: Logger) {
    this.#logger = logger
  }

  warn(key: string, line: string, error?: unknown): void {
    const kind = this.#kinds.get(key)
    if (kind) {
      kind.repeats++
      return
    }
    log(this.#logger, 'warn', line, error)
    this.#kinds.set(key, { line, repeats: 0, timer: setTimeout(() => this.#sumUp(key), QUIET_MS).unref() })
  }

  close(): void {
    for (const key of this.#kinds.keys()) this.#sumUp(key)
  }

  #sumUp(key: string): void {
    const kind = this.#kinds.get(key)
    if (!kind) return
    clearTimeout(kind.timer)
    this.#kinds.delete(key)
    if (kind.repeats > 0) log(this.#logger, 'warn', `${kind.repeats} more like this: ${kind.line}`)
  }
}
