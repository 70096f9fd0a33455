import type { Command } from 'commander'
import { hasCode } from '../base/errors.ts'
import { count } from '../base/text.ts'
import { Config } from '../daemon/config.ts'
import { examineOffline } from '../daemon/examine-offline.ts'
import { readVelocityFile } from '../daemon/velocity-file.ts'
import { diagnose } from '../observe/doctor.ts'
import type { Facts } from '../observe/facts.ts'
import { RelayClient, type RelayOptions, withRelayOptions } from './relay-client.ts'
import { EXIT, examples, print, printJson, show } from './terminal.ts'

export function addDoctor(program: Command): void {
  withRelayOptions(program.command('doctor'))
    .description('check the config and the running relay, and name the cause and fix of each fault')
    .option('--velocity <file>', "Velocity's config, instead of the one in doctor.velocity")
    .addHelpText(
      'after',
      examples('doctor', 'doctor --velocity ../proxy/velocity.toml', 'doctor --url http://10.0.0.5:25580 --json'),
    )
    .addHelpText('after', '\nExits with 1 if it finds anything.')
    .action(run)
}

/** `unchecked` says why the running relay could not be asked. */
async function gather(options: RelayOptions): Promise<{ facts: Facts; unchecked?: string }> {
  const config = options.url ? undefined : new Config(options.config)
  try {
    return { facts: (await new RelayClient(options).call<{ facts: Facts }>('doctor')).facts }
  } catch (error) {
    if (!config || !(hasCode(error, 'NOT_SENT') || hasCode(error, 'INVALID_CONFIG'))) throw error
    const relay = hasCode(error, 'NOT_SENT') ? 'down' : undefined
    return { facts: { ...(await examineOffline(config)), relay }, unchecked: error.message }
  }
}

async function run(options: RelayOptions & { velocity?: string }): Promise<void> {
  const velocity = options.velocity === undefined ? undefined : readVelocityFile(options.velocity).servers
  const { facts, unchecked } = await gather(options)
  facts.velocity = velocity ?? facts.velocity
  const findings = diagnose(facts)
  if (findings.length > 0) process.exitCode = EXIT.no
  const { outbox } = facts
  if (options.json)
    return printJson({ relayChecked: !unchecked, velocityChecked: Boolean(facts.velocity), outbox, findings })

  for (const { id, cause, fix } of findings)
    print(`${show(id, 'red')}\n  ${show(cause)}\n  ${show('Fix:', 'bold')} ${show(fix)}\n`)
  if (outbox)
    print(show(`Outbox: ${unchecked && outbox.role !== 'down' ? 'readable' : outbox.role}, backlog ${outbox.backlog}.`))
  if (outbox?.lastError && outbox.role !== 'down')
    print(show(`Its last error was at ${outbox.lastError.time}. ${outbox.lastError.cause}`, 'dim'))
  if (unchecked) print(show(`Live traffic was not checked. ${unchecked}`, 'yellow'))
  if (!facts.velocity && facts.backends.length > 0)
    print(show("Velocity's config was not checked: pass --velocity.", 'dim'))
  print(findings.length > 0 ? show(`${count(findings.length, 'finding')}.`, 'bold') : show('Nothing found.', 'green'))
}
