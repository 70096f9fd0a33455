// The life of a relay's process: its log, its signals and its terminal.
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import type { Address } from '../base/address.ts'
import { reasonOf } from '../base/errors.ts'
import { type Logger, log, QuietLog } from '../base/logger.ts'
import type { Config } from '../daemon/config.ts'
import { Daemon } from '../daemon/daemon.ts'
import { answer } from './console.ts'
import { exitSoon, Output } from './output.ts'
import { logNodeWarnings, relayLogger } from './relay-log.ts'
import { describeFailure, EXIT } from './terminal.ts'

export interface ServeOptions {
  readConfig(): Config
  json?: boolean | undefined
  /** The proxy plugin owns the relay's input, so the end of that means that the JVM has stopped or died. */
  parent?: { sharedPort: Address | undefined }
}

/** Resolves once the relay is ready, or has failed to start. */
export async function serve(options: ServeOptions): Promise<void> {
  const stdout = new Output('stdout')
  const logger = relayLogger(stdout, options.json ?? false)
  logNodeWarnings(logger)
  try {
    await run(options, logger, () => exitSoon([stdout]))
  } catch (error) {
    const stderr = new Output('stderr')
    stderr.write(`${describeFailure(error)}\n`)
    process.exitCode = EXIT.cannotRun
    exitSoon([stdout, stderr])
  }
}

async function run({ readConfig, parent }: ServeOptions, logger: Logger, stopped: () => void): Promise<void> {
  const daemon = new Daemon(readConfig(), logger, parent?.sharedPort)
  const started = daemon.start()
  let busy = started.catch(() => {})
  let stopping = false
  const faults = new QuietLog(logger)

  const reload = (): Promise<void> => {
    if (stopping) return busy
    busy = busy.then(async () => {
      try {
        await daemon.reload(readConfig())
        log(logger, 'info', `Reloaded the config: ${daemon.addresses}`)
      } catch (error) {
        log(logger, 'error', `Kept the old config: ${reasonOf(error)}`)
      }
    })
    return busy
  }
  const stop = (): void => {
    if (stopping) return void daemon.proxy.close()
    stopping = true
    busy = busy.then(async () => {
      const seconds = daemon.config.settings.limits['drain-seconds']
      if (daemon.proxy.backends.length > 0)
        log(logger, 'info', `Stopping: players have up to ${seconds} s to leave. Stop again to end now`)
      await daemon.stop()
      log(logger, 'info', 'craftbus relay stopped')
      process.stdin.destroy()
      stopped()
    })
  }
  // Whatever threw is one connection's or one timer's, and ending the process would drop every player and link.
  process.on('uncaughtException', (error) => faults.warn('fault', 'Carried on after an unexpected error', error))
  process.on('SIGHUP', reload).on('SIGTERM', stop).on('SIGINT', stop)

  await started
  // Scripts, game panels and the proxy plugin wait for these three words.
  log(logger, 'info', `craftbus relay ready: ${daemon.addresses}`)
  if (isBackgroundJob()) return
  const input = createInterface({ input: process.stdin })
  input.on('error', () => {}).on('line', (line) => answer(line, { daemon, readConfig, reload, stop }))
  if (parent) input.on('close', stop)
}

/** The kernel freezes a background job that reads its terminal, and every player with it. */
function isBackgroundJob(): boolean {
  if (!process.stdin.isTTY || process.platform !== 'linux') return false
  const [, , group, , , foreground] = readFileSync('/proc/self/stat', 'latin1').split(') ').at(-1)?.split(' ') ?? []
  return foreground !== '-1' && group !== foreground
}
