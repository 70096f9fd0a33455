import { inspect } from 'node:util'
import { type Logger, log } from '../base/logger.ts'
import { printable } from '../base/text.ts'
import type { Output } from './output.ts'

export function relayLogger(output: Output, json: boolean): Logger {
  const at =
    (level: keyof Logger) =>
    (msg: string, error?: unknown): void => {
      const time = new Date().toISOString()
      const err = error === undefined ? undefined : describe(error)
      const lines = json
        ? [JSON.stringify({ level, time, msg, err })]
        : [`${time} ${level.toUpperCase().padEnd(5)} ${msg}`, ...(err?.stack.split('\n').map(printable) ?? [])]
      output.write(`${lines.join('\n')}\n`)
    }
  const logger: Logger = { debug() {}, info: at('info'), warn: at('warn'), error: at('error') }
  output.onDropped = (lines) => log(logger, 'warn', `Dropped ${lines} log lines while standard output was not read`)
  return logger
}

function describe(error: unknown): { type: string; message: string; stack: string } {
  const { name: type, message, stack = message } = error instanceof Error ? error : new Error(inspect(error))
  const cause = error instanceof Error && error.cause instanceof Error ? `\ncaused by: ${error.cause.stack}` : ''
  return { type, message, stack: stack + cause }
}

/** Node writes its warnings to standard error, and would wait there for a paused terminal. */
export function logNodeWarnings(logger: Logger): void {
  // With --no-warnings, Node has no listener of its own.
  if (process.listenerCount('warning') === 0) return
  process.removeAllListeners('warning')
  process.on('warning', ({ name, message }) => log(logger, 'warn', `${name}: ${message}`))
}
