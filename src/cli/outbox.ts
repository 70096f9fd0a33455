import { existsSync } from 'node:fs'
import { type Command, Option } from 'commander'
import { Config } from '../daemon/config.ts'
import { openOutboxAs, readOutbox } from '../daemon/secrets.ts'
import { Installer } from '../edges/outbox/installer.ts'
import { mysqlDialect } from '../edges/outbox/mysql-sql.ts'
import { printedSql } from '../edges/outbox/sql-text.ts'
import type { OutboxDatabase } from '../edges/outbox/table.ts'
import type { Watch } from '../edges/outbox/watch.ts'
import { requireNoStraySpace, requireWatchable, requireWatchType } from '../edges/outbox/watch-names.ts'
import { allowsChannel, channelChoices, onlyChannel, requireChannel } from '../message/channel.ts'
import { configOption, examples, fail, print, printJson, show } from './terminal.ts'

type Action = 'install' | 'remove'

interface Options extends Partial<Pick<Watch, 'table' | 'key' | 'type' | 'channel'>> {
  config: string
  urlEnv?: string
  json?: boolean
}

export function addOutbox(program: Command): void {
  const outbox = program
    .command('outbox')
    .description('set up the table and the triggers that the relay publishes from')
  const add = (name: string, description: string, config?: string): Command =>
    outbox
      .command(name)
      .description(description)
      .addOption(configOption(config))
      .addOption(new Option('--url-env <name>', 'a variable with the URL of an account that has more rights'))
      .option('--json', 'print JSON')
  add('install', 'make the outbox table and the triggers match the config. It can be run again at any time')
    .addHelpText('after', examples('outbox install', 'outbox install --url-env ADMIN_URL'))
    .action((options: Options) => change('install', options))
  add('remove', "drop craftbus's triggers, and then the outbox table with any rows that wait in it")
    .addHelpText('after', examples('outbox remove'))
    .action((options: Options) => change('remove', options))
  add(
    'sql',
    'print what install would run. It changes nothing',
    "the relay's config. Without one, the SQL is for MySQL",
  )
    .option('--table <name>', "print triggers for this table, instead of the config's")
    .option('--key <column>', 'its column whose value is the payload')
    .option('--type <type>', 'the message type')
    .option('--channel <channel>', 'needed unless the config has exactly one')
    .addHelpText(
      'after',
      examples('outbox sql | mysql network', 'outbox sql --table selections --key uuid --type selection-changed'),
    )
    .action(printSql)
}

async function change(action: Action, options: Options): Promise<void> {
  const config = new Config(options.config)
  if (options.json) return printJson(await changeOutbox(action, config, { say() {}, warn() {} }, options.urlEnv))
  await changeOutbox(action, config, { say: (text) => print(show(text)), warn }, options.urlEnv)
}

/** Tells each step as it is made, so that a failure leaves the earlier ones on show. */
export async function changeOutbox(
  action: Action,
  config: Config,
  { say, warn }: Record<'say' | 'warn', (text: string) => void>,
  urlEnv?: string,
): Promise<{ changes: string[]; warnings: string[]; definer: string | undefined }> {
  const changes: string[] = []
  const { warnings, definer } = await installerFor(config, urlEnv)[action]((what) => {
    changes.push(what)
    say(`${what}.`)
  })
  for (const warning of warnings) warn(warning)
  if (definer) say(`The triggers run as ${definer}. Writes to their tables fail if it is dropped or renamed.`)
  const done = action === 'install' ? 'The database matches the config.' : 'The database holds no outbox.'
  say(changes.length > 0 ? done : `Nothing to change. ${done}`)
  return { changes, warnings, definer }
}

async function printSql(options: Options, command: Command): Promise<void> {
  const named = command.getOptionValueSource('config') !== 'default'
  const config = named || existsSync(options.config) ? new Config(options.config) : undefined
  const watch = watchOf(options, config?.settings.channels)
  const { sql, warnings } =
    !watch && config?.watches.length
      ? await installerFor(config, options.urlEnv).sql()
      : { sql: printedSql((config && readOutbox(config)?.database.dialect) ?? mysqlDialect(), watch), warnings: [] }
  for (const warning of warnings) warn(warning)
  if (options.json) printJson({ sql })
  else print(sql)
}

function warn(warning: string): void {
  console.error('%s', show(`Warning: ${warning}`))
}

function installerFor(config: Config, urlEnv: string | undefined): Installer {
  const own = readOutbox(config)?.database ?? fail(`${config.file.path} needs an [outbox] section with a url`)
  return new Installer(own, config.watches, urlEnv === undefined ? own : adminOf(config, own, urlEnv))
}

/** No error repeats the name, since it may be a URL that was given in its place. */
function adminOf(config: Config, own: OutboxDatabase, variable: string): OutboxDatabase {
  const url = process.env[variable]?.trim()
  if (!url) fail('--url-env takes the name of an environment variable that holds a URL, and that one is not set')
  const admin = openOutboxAs(config, url)
  // An admin may well reach the same server by another address.
  const nameOf = ({ location }: OutboxDatabase): string => location.slice(location.indexOf('/'))
  if (nameOf(admin) !== nameOf(own)) fail(`--url-env must name the config's database, which is at ${own.location}`)
  return admin
}

function watchOf({ table, key, type, channel }: Options, channels: string[] | undefined): Watch | undefined {
  if ([table, key, type, channel].every((option) => option === undefined)) return undefined
  if (!table || !key || !type) return fail('Triggers need all of --table, --key and --type')
  const names = { table: requireWatchable(table), key, type: requireNoStraySpace(requireWatchType(type)) }
  const chosen = channel?.toLowerCase() ?? (channels && onlyChannel(channels))
  if (chosen === undefined)
    return fail(`Say which channel, with --channel${channels ? `: ${channelChoices(channels)}` : ''}`)
  if (channels && !allowsChannel(channels, chosen))
    fail(`${chosen} is not in the relay's channels: ${channels.join(', ')}`)
  return { ...names, channel: requireChannel(chosen) }
}
