// The shape of craftbus.toml. A released key keeps its name and meaning for good.
import { z } from 'zod'
import { formatAddress, MINECRAFT_PORT, parseAddress } from '../base/address.ts'
import { reasonOf } from '../base/errors.ts'
import { POLL_MS } from '../edges/outbox/polling.ts'
import { requireQuotable } from '../edges/outbox/sql-text.ts'
import { requireWatchable, requireWatchType } from '../edges/outbox/watch-names.ts'
import { allowList } from '../edges/proxy/allow-list.ts'
import { DEFAULT_LIMITS, MIB } from '../edges/proxy/limits.ts'
import { ANY_CHANNEL, listedChannel, requireChannel } from '../message/channel.ts'
import { NAME } from '../protocol/link/names.ts'
import { MAX_CHANNELS } from '../relay/relay.ts'

export const DEFAULT_LINK_PORT = 25580

const BAD_NAME = 'a name must be 1 to 64 printable characters'

const expected = (what: string): { error(issue: { input: unknown }): string } => ({
  error: ({ input }) => (input === undefined ? `is missing. It must be ${what}` : `must be ${what}`),
})

function table<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = `unknown key. The keys here are ${Object.keys(shape).join(', ')}`
  return z.strictObject(shape, { error: ({ code }) => (code === 'unrecognized_keys' ? known : 'must be a [table]') })
}

function checked<In, Out>(read: (input: In) => Out): (input: In, context: z.RefinementCtx) => Out {
  return (input, context) => {
    try {
      return read(input)
    } catch (error) {
      context.addIssue(reasonOf(error))
      return z.NEVER
    }
  }
}

const text = z.string(expected('text in quotes'))
const flag = z.boolean(expected('true or false, without quotes'))
const whole = (min: number, max: number): z.ZodInt => {
  const range = expected(`a whole number from ${min} to ${max}, without quotes`)
  return z.int(range).min(min, range).max(max, range)
}
const list = <Item extends z.ZodType>(item: Item, example: string): z.ZodArray<Item> =>
  z.array(item, expected(`a list, such as ["${example}"]`))
const named = <Value extends z.ZodType>(value: Value): z.ZodDefault<z.ZodRecord<z.ZodString, Value>> =>
  z
    .record(z.string().regex(NAME), value, {
      error: ({ code }) => (code === 'invalid_key' ? BAD_NAME : 'must be a [table]'),
    })
    .default({})

const anAddress = expected('an address, such as "127.0.0.1:26001"')
const address = (defaultPort?: number): z.ZodType<string> =>
  z
    .union([z.string(), z.int(anAddress)], anAddress)
    .transform(checked((input) => formatAddress(parseAddress(input, defaultPort))))

const channels = list(text.transform(checked(listedChannel)), 'myplugin:sync')
  .min(1, 'needs at least one channel, such as "myplugin:sync"')
  .max(MAX_CHANNELS, `may have at most ${MAX_CHANNELS} channels`)
  .transform((names) => [...new Set(names)])

const range = text.transform(checked((entry) => allowList([entry]) && entry))
const id = whole(0, 127).optional()

export const PROTOCOL_KEYS = {
  'payload-to-client': id,
  'payload-to-server': id,
  'play-login': id,
  'start-configuration': id,
  'acknowledge-configuration': id,
  'config-payload-to-client': id,
  'config-payload-to-server': id,
  'finish-configuration': id,
  'acknowledge-finish': id,
}

const CONNECTION_KEYS = {
  url: text.optional(),
  'url-file': text.optional(),
  'url-env': text.optional(),
  'ca-file': text.optional(),
  'cert-file': text.optional(),
  'key-file': text.optional(),
}

const sqlName = text.transform(checked(requireQuotable))
const watchable = text.transform(checked(requireWatchable))

const watch = table({
  table: watchable,
  key: sqlName,
  type: text.transform(checked(requireWatchType)),
  channel: text.transform(checked((name) => requireChannel(name.toLowerCase()))).optional(),
  columns: list(sqlName, 'hat').min(1, 'is empty. Leave it out to announce every update').optional(),
  via: table({ table: watchable, on: sqlName, key: sqlName }).optional(),
})

export const ConfigSchema = table({
  channels: channels.default([ANY_CHANNEL]),
  proxy: z.enum(['velocity', 'bungeecord', 'gate'], expected('"velocity", "bungeecord" or "gate"')).default('velocity'),
  servers: named(
    table({
      listen: address(),
      backend: address(MINECRAFT_PORT),
      'allow-from': list(range, '172.18.0.0/16').min(1, 'is empty, which would refuse everyone').optional(),
      gateway: flag.default(false),
    }),
  ),
  link: table({
    listen: address(DEFAULT_LINK_PORT).prefault(DEFAULT_LINK_PORT),
    private: flag.default(false),
    address: text.transform(checked((input) => parseAddress(input, 0) && input.trim())).optional(),
    'admin-token': text.optional(),
    'admin-token-file': text.optional(),
    'admin-token-env': text.optional(),
    'cert-file': text.optional(),
    'key-file': text.optional(),
  }).optional(),
  services: named(
    table({
      token: text.optional(),
      'token-file': text.optional(),
      'token-env': text.optional(),
      'previous-token': text.optional(),
      'previous-token-file': text.optional(),
      'previous-token-env': text.optional(),
      names: list(text.regex(NAME, BAD_NAME), 'game-*')
        .min(1, 'is empty, which would refuse everyone')
        .max(4096, 'may have at most 4096 entries')
        .optional(),
      channels: channels.optional(),
      types: list(text, 'selection-changed').max(256, 'may have at most 256 types').optional(),
      'publish-only': flag.default(false),
    }),
  ),
  broker: table({
    ...CONNECTION_KEYS,
    prefix: text.regex(/^[\w-]+$/, 'allows letters, digits, "_" and "-"').optional(),
    'credentials-file': text.optional(),
  }).optional(),
  outbox: table({
    ...CONNECTION_KEYS,
    'poll-ms': whole(10, 3_600_000).default(POLL_MS),
    tables: z
      .array(watch, expected('a list of tables, each under [[outbox.tables]]'))
      .max(256, 'may have at most 256 entries')
      .default([]),
  }).optional(),
  limits: table({
    'messages-per-second': whole(0, 1e6).default(DEFAULT_LIMITS.messagesPerSecond),
    'service-messages-per-second': whole(0, 1e7).default(20_000),
    'max-connections': whole(1, 1e6).default(DEFAULT_LIMITS.maxConnections),
    'login-seconds': whole(1, 3600).default(DEFAULT_LIMITS.loginSeconds),
    'drain-seconds': whole(0, 86_400).default(10),
    'read-ahead-mib': whole(0, 1024).default(DEFAULT_LIMITS.readAheadBytes / MIB),
    'total-read-ahead-mib': whole(0, 65_536).default(DEFAULT_LIMITS.totalReadAheadBytes / MIB),
  }).prefault({}),
  protocols: named(table({ like: whole(1, 2 ** 31).optional(), ...PROTOCOL_KEYS })),
  doctor: table({
    'proxy-config': text.optional(),
    /** An older name for `proxy-config`. */
    velocity: text.optional(),
    ignore: list(text, 'bypass/limbo').default([]),
  }).prefault({}),
})

export type Settings = z.output<typeof ConfigSchema>
