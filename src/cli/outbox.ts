import { existsSync } from 'node:fs'
import type { Command } from 'commander'
import { requireUserType } from '../bus/handlers.ts'
import { Config } from '../daemon/config.ts'
import { readOutbox } from '../daemon/secrets.ts'
import { requireChannel } from '../message/channel.ts'
import { mysqlSql } from '../outbox/mysql-sql.ts'
import { MAX_TYPE_LENGTH, TABLE, type Trigger } from '../outbox/table.ts'
import { configOption, examples, fail, print, printJson } from './terminal.ts'

type Options = Partial<Trigger> & { config: string; json?: boolean }

export function addOutbox(program: Command): void {
  program
    .command('outbox')
    .description('set up the table that the relay publishes from')
    .command('sql')
    .description("print the outbox table, and triggers that announce a table's changes. It runs nothing")
    .addOption(configOption("the relay's config. Without one, the SQL is for MySQL and MariaDB"))
    .option('--table <name>', 'the table whose changes to announce')
    .option('--key <column>', 'its column whose value is the payload')
    .option('--type <type>', 'the message type')
    .option('--channel <channel>', 'needed unless the config has exactly one')
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      examples('outbox sql | mysql network', 'outbox sql --table selections --key uuid --type selection-changed'),
    )
    .action(run)
}

function run(options: Options, command: Command): void {
  const named = command.getOptionValueSource('config') !== 'default'
  const config = named || existsSync(options.config) ? new Config(options.config) : undefined
  const trigger = triggerOf(options, config?.settings.channels)
  const database = config && readOutbox(config)?.database
  const sql = database ? database.sql(trigger) : mysqlSql(undefined, trigger)
  if (options.json) printJson({ sql })
  else print(sql)
}

function triggerOf({ table, key, type, channel }: Options, channels: string[] | undefined): Trigger | undefined {
  if ([table, key, type, channel].every((option) => option === undefined)) return undefined
  if (!table || !key || !type) return fail('Triggers need all of --table, --key and --type')
  if (table.toLowerCase() === TABLE) fail('--table must be a table of your own, not the outbox')
  if (requireUserType(type).length > MAX_TYPE_LENGTH) fail(`--type may have at most ${MAX_TYPE_LENGTH} characters`)
  const chosen = channel?.toLowerCase() ?? (channels?.length === 1 ? channels[0] : undefined)
  if (chosen === undefined)
    return fail(`Say which channel, with --channel${channels ? `: ${channels.join(', ')}` : ''}`)
  if (channels && !channels.includes(chosen)) fail(`${chosen} is not in the relay's channels: ${channels.join(', ')}`)
  return { table, key, type, channel: requireChannel(chosen) }
}
