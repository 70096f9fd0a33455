import type { Command } from 'commander'
import type { Receipt } from '../edges/link/http-publish.ts'
import { RelayClient, type RelayOptions, withRelayOptions } from './relay-client.ts'
import { EXIT, examples, print, printJson, show } from './terminal.ts'

export function addPublish(program: Command): void {
  withRelayOptions(program.command('publish'))
    .description('send one message, and say where it went')
    .argument('<type>', 'the message type')
    .argument('[payload]', 'the payload')
    .option('--all', "make every member's cache of this type re-read all its keys")
    .option('--channel <channel>', 'needed when the relay has several')
    .option('--origin <id>', 'the server id to send as, with the admin token (default: craftbus-cli)')
    .addHelpText(
      'after',
      examples(
        'publish selection-changed 069a79f4-44e9-4726-a5be-fca90e38aaf5',
        'publish selection-changed --all',
        'publish reload --json',
      ),
    )
    .addHelpText('after', '\nExits with 1 if nobody took the message.')
    .action(run)
}

async function run(
  type: string,
  payload: string | undefined,
  options: RelayOptions & { all?: boolean; channel?: string; origin?: string },
): Promise<void> {
  const { all, channel, origin } = options
  const receipt = await new RelayClient(options).call<Receipt>('publish', { type, payload, all, channel, origin })
  const taken = receipt.delivered.length + receipt.queued.length > 0
  if (!taken) process.exitCode = EXIT.no
  if (options.json) return printJson(receipt)
  for (const name of receipt.delivered) print(`${show('written', 'green')}  ${show(name)}`)
  for (const name of receipt.queued) print(`${show('queued', 'yellow')}   ${show(name)}`)
  for (const { name, reason } of receipt.skipped) print(`${show('skipped', 'dim')}  ${show(`${name}: ${reason}`)}`)
  if (!taken) print(show(`Nobody on ${receipt.channel} took the message.`, 'red'))
}
