import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import type { Command } from 'commander'
import { reasonOf } from '../base/errors.ts'
import { type Logger, log, QuietLog } from '../base/logger.ts'
import { Config } from '../daemon/config.ts'
import { exitSoon, Output } from './output.ts'
import { configOption, describeFailure, EXIT, examples } from './terminal.ts'

export function addRelay(program: Command): void {
  program
    .command('relay')
    .description('run the relay')
    .addOption(configOption())
    .option('--json', 'log JSON lines')
    .addHelpText('after', examples('relay', 'relay --config /etc/craftbus/craftbus.toml --json'))
    .addHelpText(
      'after',
      '\nSIGHUP, or "reload" on standard input, reloads the config. SIGTERM, SIGINT or "stop" stops it.',
    )
    .action(run)
}

async function run(options: { config: string; json?: boolean }): Promise<void> {
  // The other commands start sooner without the relay's libraries.
  const { logNodeWarnings, relayLogger } = await import('./relay-log.ts')
  const stdout = new Output('stdout')
  const logger = relayLogger(stdout, options.json ?? false)
  logNodeWarnings(logger)
  try {
    await serve(options.config, logger, () => exitSoon([stdout]))
  } catch (error) {
    const stderr = new Output('stderr')
    stderr.write(`${describeFailure(error)}\n`)
    process.exitCode = EXIT.cannotRun
    exitSoon([stdout, stderr])
  }
}

/** Resolves once the relay is ready. */
async function serve(configPath: string, logger: Logger, stopped: () => void): Promise<void> {
  const { Daemon } = await import('../daemon/daemon.ts')
  const daemon = new Daemon(new Config(configPath), logger)
  const started = daemon.start()
  let busy = started.catch(() => {})
  let stopping = false
  const faults = new QuietLog(logger)

  const reload = (): void => {
    if (stopping) return
    busy = busy.then(async () => {
      try {
        await daemon.reload(new Config(configPath))
        log(logger, 'info', `Reloaded the config: ${daemon.addresses}`)
      } catch (error) {
        log(logger, 'error', `Kept the old config: ${reasonOf(error)}`)
      }
    })
  }
  const stop = (): void => {
    if (stopping) return void daemon.proxy.close()
    stopping = true
    busy = busy.then(async () => {
      const seconds = daemon.config.settings.limits['drain-seconds']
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
  // Scripts and game panels wait for these three words.
  log(logger, 'info', `craftbus relay ready: ${daemon.addresses}`)
  if (isBackgroundJob()) return
  createInterface({ input: process.stdin })
    .on('error', () => {})
    .on('line', (line) => {
      const command = line.trim().toLowerCase()
      if (command === 'reload') reload()
      else if (command === 'stop') stop()
      else if (command) log(logger, 'warn', 'Unknown command. The commands are "reload" and "stop"')
    })
}

/** The kernel freezes a background job that reads its terminal, and every player with it. */
function isBackgroundJob(): boolean {
  if (!process.stdin.isTTY || process.platform !== 'linux') return false
  const [, , group, , , foreground] = readFileSync('/proc/self/stat', 'latin1').split(') ').at(-1)?.split(' ') ?? []
  return foreground !== '-1' && group !== foreground
}
