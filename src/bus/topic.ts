import type { StandardSchemaV1 } from '@standard-schema/spec'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { clip } from '../base/text.ts'
import { requireUserType } from './handlers.ts'

/** A message type with the schema of its payload. Make one with `topic()`. */
export interface Topic<Input = unknown, Output = Input> {
  readonly type: string
  readonly schema: StandardSchemaV1<Input, Output>
  readonly json: boolean
}

/**
 * Strings travel as they are, so that Java reads them; other values travel as JSON. A schema that takes both
 * cannot tell `42` from `"42"` on arrival, and needs `json: true`, which sends every value as JSON.
 */
export function topic<Input, Output>(
  type: string,
  schema: StandardSchemaV1<Input, Output>,
  options: { json?: boolean } = {},
): Topic<Input, Output> {
  if (typeof schema?.['~standard']?.validate !== 'function') {
    throw new CraftbusError('INVALID_ARGUMENT', `The topic ${type} needs a Standard Schema, such as zod's or valibot's`)
  }
  return { type: requireUserType(type), schema, json: options.json ?? false }
}

type Result<T> = StandardSchemaV1.Result<T>

export function describeIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  const lines = issues.map(({ path = [], message }) => {
    const keys = path.map((step) => String(typeof step === 'object' ? step.key : step))
    return keys.length > 0 ? `${keys.join('.')}: ${message}` : message
  })
  return clip(lines.join('; '), 300)
}

/** Reads a payload as the text itself if the schema takes that, and as JSON otherwise. */
export function readPayload<T>(topic: Topic<unknown, T>, payload: string): Result<T> | Promise<Result<T>> {
  const standard = topic.schema['~standard']
  const orJson = (asText: Result<T>): Result<T> | Promise<Result<T>> => {
    if (!asText.issues) return asText
    let value: unknown
    try {
      value = JSON.parse(payload)
    } catch {
      return asText
    }
    return typeof value === 'string' && !topic.json ? asText : standard.validate(value)
  }
  const asText = topic.json ? { issues: [{ message: 'it is not JSON' }] } : standard.validate(payload)
  return asText instanceof Promise ? asText.then(orJson) : orJson(asText)
}

/** The payload for a value, checked as a receiver will check it. An asynchronous schema is left to the receiver. */
export function writePayload(topic: Topic, value: unknown): { payload: string } | { problem: string } {
  const plain = typeof value === 'string' && !topic.json
  const issuesOf = (input: unknown): readonly StandardSchemaV1.Issue[] | undefined | 'later' => {
    const result = topic.schema['~standard'].validate(input)
    if (!(result instanceof Promise)) return result.issues
    result.catch(() => {})
    return 'later'
  }
  try {
    const payload: string | undefined = plain ? value : JSON.stringify(value)
    if (payload === undefined) return { problem: 'the value has no JSON form' }
    const issues = issuesOf(plain ? payload : JSON.parse(payload))
    if (issues && issues !== 'later') return { problem: describeIssues(issues) }
    if (!plain && !topic.json && !issuesOf(payload)) {
      return { problem: 'its schema also takes text, so this would arrive as a string. Give the topic { json: true }' }
    }
    return { payload }
  } catch (error) {
    return { problem: reasonOf(error) }
  }
}
