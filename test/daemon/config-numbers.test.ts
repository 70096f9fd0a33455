import { expect, test } from 'vitest'
import { Config } from '../../src/daemon/config.ts'
import { knowsProtocol } from '../../src/daemon/examine.ts'

const load = (text) => new Config('craftbus.toml', `channels = ["myplugin:sync"]\n${text}`)

test.each(['9007199254740993', '-9007199254740993', '18446744073709551716', '0x10000000000000064'])(
  '%s, which the parser rounds, is refused as a number, an address and text',
  (number) => {
    expect(() => load(`limits.max-connections = ${number}`)).toThrow('limits.max-connections: must be a whole number')
    expect(() => load(`link.listen = ${number}`)).toThrow('link.listen: must be an address')
    expect(() => load(`link.admin-token = ${number}`)).toThrow('link.admin-token: must be text')
  },
)

test('the doctor knows a protocol whose number is written with a leading zero, as the relay does', () => {
  expect(knowsProtocol(load('[protocols.0900]\nlike = 775'), 900)).toBe(true)
})
