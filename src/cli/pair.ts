import type { Command } from 'commander'
import { parseAddress } from '../base/address.ts'
import { Config } from '../daemon/config.ts'
import { type Pairing, pair, publicAddress } from '../daemon/pairing.ts'
import { javaHostWarning } from './init-network.ts'
import { configOption, examples, fail, print, printJson, show } from './terminal.ts'

export function addPair(program: Command): void {
  program
    .command('pair')
    .description("write a server's craftbus.properties, which has all that its plugins need to link")
    .argument('<server-id>', "the server's name")
    .argument('[address]', 'the host, and perhaps the port, at which it reaches the relay (default: link.address)')
    .addOption(configOption())
    .option('--json', 'print JSON')
    .addHelpText('after', examples('pair hub', 'pair game-1 play.example.com'))
    .action(run)
}

async function run(
  id: string,
  address: string | undefined,
  options: { config: string; json?: boolean },
): Promise<void> {
  const config = new Config(options.config)
  const link = config.settings.link ?? fail(`${options.config} has no [link] section, which servers connect to`)
  const pairing = await pair(config, id, publicAddress(config, parseAddress(link.listen), address))
  if (options.json) return printJson(pairing)
  for (const line of describePairing(id, pairing)) print(show(line))
}

/** Never the token: a console is a log that admins share. */
export function* describePairing(id: string, { path, url, host }: Pairing): Generator<string> {
  yield `Wrote ${path}. Copy it into the folder of the server ${id}, beside server.properties, and restart that server.`
  const mend = `type the right one after the name, as in "craftbus pair ${id} play.example.com", or set link.address`
  if (host === 'guessed') yield `The address in ${url} is a guess. If ${id} cannot reach it, ${mend}.`
  else if (host === 'loopback')
    yield `It links to ${url}, which works only on this machine. For others, see link.listen and link.address.`
  else yield `It links to ${url}.`
  const badHost = javaHostWarning(parseAddress(url.replace(/^.*\/\//, '')).host)
  if (badHost) yield `${badHost}.`
}
