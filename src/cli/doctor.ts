import type { Command } from 'commander'
import { type CraftbusError, hasCode } from '../base/errors.ts'
import type { Finding } from '../base/finding.ts'
import { count } from '../base/text.ts'
import { Config } from '../daemon/config.ts'
import { examineOffline } from '../daemon/examine-offline.ts'
import { readProxyFile } from '../daemon/proxy-files/read.ts'
import { RELOAD } from '../observe/checks/relay.ts'
import { diagnose } from '../observe/doctor.ts'
import type { Facts } from '../observe/facts.ts'
import { type FindingGroup, groupFindings, titleOf } from '../observe/finding-groups.ts'
import { RelayClient, type RelayOptions, TokenRefused, withRelayOptions } from './relay-client.ts'
import { EXIT, examples, print, printJson, show } from './terminal.ts'

interface DoctorOptions extends RelayOptions {
  proxyConfig?: string
  live?: boolean
  all?: boolean
}

interface Examination {
  facts: Facts
  /** If the running relay could not be asked: why, and the fault that this is, if any. */
  unasked?: { why: string; fault?: Finding | undefined }
}

/** Nothing listens there. Any other failure comes from something that does. */
const ABSENT = new Set(['ECONNREFUSED', 'EHOSTUNREACH', 'ENETUNREACH', 'EADDRNOTAVAIL', 'ENOTFOUND'])

export function addDoctor(program: Command): void {
  withRelayOptions(program.command('doctor'))
    .description('check the config and the running relay, and name the cause and fix of each fault')
    .option('--live', 'for monitoring: a relay that is not running is a fault')
    .option('--all', 'tell each finding in full, also those with one cause')
    .option('--proxy-config <file>', "Velocity's, BungeeCord's or Gate's config, instead of doctor.proxy-config")
    .addHelpText(
      'after',
      examples('doctor', 'doctor --proxy-config ../proxy/velocity.toml', 'doctor --live --url http://10.0.0.5:25580'),
    )
    .addHelpText('after', '\nExits with 1 if it finds a fault. Notes do not count.')
    .action(run)
}

async function examine(options: DoctorOptions): Promise<Examination> {
  const config = options.url ? undefined : new Config(options.config)
  try {
    return { facts: (await new RelayClient(options).call<{ facts: Facts }>('doctor')).facts }
  } catch (error) {
    const unreached = hasCode(error, 'NOT_SENT')
    // With `--url` there is no config to fall back on, and only `--live` turns the failure into a finding.
    if (!config && !(options.live && unreached)) throw error
    const unasked = explain(error, options)
    if (!unasked) throw error
    const facts = config ? await examineOffline(config) : { channels: [], backends: [], services: [], ignore: [] }
    return { facts: { ...facts, relay: unreached ? 'down' : undefined }, unasked }
  }
}

function explain(error: unknown, { live, token }: DoctorOptions): Examination['unasked'] {
  const fault = (id: string, cause: string, fix: string): Finding => ({ id, level: 'fault', cause, fix })
  if (error instanceof TokenRefused && !token) {
    const cause = "The relay refuses the config's admin token, which has changed since the relay loaded it."
    return { why: 'The relay refused the token', fault: fault('config-changed', cause, RELOAD) }
  }
  if (hasCode(error, 'INVALID_CONFIG') && !live) return { why: `${error.message}. The relay could not be asked` }
  if (!hasCode(error, 'NOT_SENT')) return undefined
  const { message, cause } = error as CraftbusError
  if (ABSENT.has((cause as NodeJS.ErrnoException).code ?? '')) {
    const down = fault('relay-down', message, 'Run craftbus relay. If it stopped by itself, its log says why.')
    return { why: 'The relay is not running', fault: live ? down : undefined }
  }
  const fix = 'Restart the relay if it has frozen. Reload it if its certificate or [link] has changed.'
  return { why: 'The relay does not answer', fault: fault('relay-down', message, fix) }
}

async function run(options: DoctorOptions): Promise<void> {
  const path = options.proxyConfig
  const file = path === undefined ? undefined : readProxyFile(path)
  const { facts, unasked } = await examine(options)
  if (file) {
    facts.proxyEntries = Object.fromEntries(file.servers)
    facts.unixEntries = file.unixEntries
    facts.proxy = { configured: facts.proxy?.configured ?? 'velocity', ofFile: file.kind }
  }
  const findings = diagnose(facts)
  const own = unasked?.fault
  if (own && !findings.some(({ id }) => id === own.id)) findings.unshift(own)
  const faults = findings.filter(({ level }) => level === 'fault').length
  if (faults > 0) process.exitCode = EXIT.no
  const { outbox } = facts
  if (options.json)
    return printJson({ relayChecked: !unasked, velocityChecked: Boolean(facts.proxyEntries), outbox, findings })

  printFindings(options.all ? findings.map((first) => ({ first, alike: [] })) : groupFindings(findings))
  if (outbox) {
    const role = unasked && outbox.role !== 'down' ? 'readable' : outbox.stalledMs ? 'not answering' : outbox.role
    print(show(`Outbox: ${role}, backlog ${outbox.backlog ?? 'unknown'}.`))
  }
  if (outbox?.lastError && outbox.role !== 'down')
    print(show(`Its last error, which is over, was at ${outbox.lastError.time}. ${outbox.lastError.cause}`, 'dim'))
  if (!facts.proxyEntries && facts.backends.length > 0)
    print(show("The proxy's config was not checked: pass --proxy-config.", 'dim'))
  if (findings.length > 0) print(show(countFindings(findings), faults > 0 ? 'bold' : 'green'))
  if (unasked)
    print(show(`${unasked.why}, so ${options.url ? 'nothing else' : 'only the config'} was checked.`, 'yellow'))
  else if (findings.length === 0) print(show('Nothing found.', 'green'))
}

export function countFindings(findings: Finding[]): string {
  const faults = findings.filter(({ level }) => level === 'fault').length
  const notes = findings.length > faults ? `, ${count(findings.length - faults, 'note')}` : ''
  return `${faults > 0 ? count(faults, 'fault') : 'No fault'}${notes}.`
}

function printFindings(groups: FindingGroup[]): void {
  for (const { first, alike } of groups) {
    const { id, level, cause, fix } = first
    print(`${show(level, level === 'fault' ? 'red' : 'yellow')} ${show(id, 'bold')}`)
    print(`  ${show(cause)}\n  ${show(level === 'fault' ? 'Fix:' : 'Advice:', 'bold')} ${show(fix)}`)
    if (alike.length > 0) print(`  ${show(`${alike.length} more like it: ${alike.map(titleOf).join(', ')}`, 'dim')}`)
    print()
  }
}
