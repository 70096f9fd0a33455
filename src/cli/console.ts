// What an admin can type to a running relay. The answers go to its log, so none of them holds a token.
import { resolve } from 'node:path'
import { type Address, isLoopback } from '../base/address.ts'
import { reasonOf } from '../base/errors.ts'
import { fingerprintOf } from '../base/fingerprint.ts'
import { log } from '../base/logger.ts'
import { ownCertificate } from '../daemon/certificate.ts'
import type { Config } from '../daemon/config.ts'
import type { Daemon } from '../daemon/daemon.ts'
import { pair, publicAddress } from '../daemon/pairing.ts'
import { diagnose } from '../observe/doctor.ts'
import { groupFindings } from '../observe/finding-groups.ts'
import { countFindings } from './doctor.ts'
import { changeOutbox } from './outbox.ts'
import { describePairing } from './pair.ts'
import { fail } from './terminal.ts'

/** The process that runs a relay. */
export interface Running {
  daemon: Daemon
  readConfig(): Config
  reload(): Promise<void>
  stop(): void
}

const COMMANDS = '"pair <server-id> [address]", "doctor", "page", "reload", "outbox install" and "stop"'

/** A line may start with "craftbus", as it does in a proxy's console. This never throws. */
export async function answer(line: string, running: Running): Promise<void> {
  const { daemon } = running
  const say = (text: string): void => log(daemon.logger, 'info', text)
  const words = line
    .replace(/^\s*\/?craftbus\b/i, '')
    .trim()
    .split(/\s+/)
  const command = words.join(' ').toLowerCase()
  try {
    if (command === 'reload') await running.reload()
    else if (command === 'stop') running.stop()
    else if (command === 'doctor') await doctor(daemon)
    else if (command === 'page') (await describePage(daemon)).forEach(say)
    else if (command === 'outbox install') {
      await changeOutbox('install', running.readConfig(), { say, warn: (text) => log(daemon.logger, 'warn', text) })
      await running.reload()
    } else if (/^pair( \S+){1,2}$/.test(command)) {
      const [, id = '', address] = words
      const pairing = await pair(daemon.config, id, publicAddress(daemon.config, entranceOf(daemon), address))
      for (const text of describePairing(id, pairing)) say(text)
    } else if (command === 'help') say(`The commands are ${COMMANDS}`)
    else if (line.trim()) log(daemon.logger, 'warn', `Unknown command. The commands are ${COMMANDS}`)
  } catch (error) {
    log(daemon.logger, 'error', reasonOf(error))
  }
}

/** Where callers come in: by a port that the admin has opened for the relay, or else by the proxy's. */
function entranceOf({ linkAddress, sharedPort }: Daemon): Address {
  if (!linkAddress) return fail('The config has no [link] section')
  return sharedPort && isLoopback(linkAddress.host) ? sharedPort : linkAddress
}

async function doctor({ inspector, logger }: Daemon): Promise<void> {
  const findings = diagnose(await inspector.facts())
  for (const { first, alike } of groupFindings(findings)) {
    const more = alike.length > 0 ? ` (${alike.length} more like it)` : ''
    log(
      logger,
      first.level === 'fault' ? 'warn' : 'info',
      `${first.level} ${first.id}${more}: ${first.cause} ${first.fix}`,
    )
  }
  log(logger, 'info', findings.length > 0 ? countFindings(findings) : 'Nothing found.')
}

async function describePage(daemon: Daemon): Promise<string[]> {
  const { config, secrets } = daemon
  const own = await ownCertificate(config)
  const { address, host } = publicAddress(config, entranceOf(daemon))
  const guess = host === 'guessed' ? ' That host is a guess, which link.address replaces.' : ''
  return [
    `Open ${own || secrets.tls ? 'https' : 'http'}://${address}/ in a browser.${guess}`,
    ...(own
      ? [`The browser will warn of the relay's own certificate. Go on if its SHA-256 is ${fingerprintOf(own.cert)}.`]
      : []),
    `The page asks for a token, which is admin-token in ${resolve(config.file.path)}.`,
  ]
}
