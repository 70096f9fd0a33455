import type { StandardSchemaV1 } from '@standard-schema/spec'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { describeIssues } from '../base/issues.ts'
import { requireUserType } from '../message/reserved.ts'
import { lostInJson } from './json-loss.ts'

/** A message type with the schema of its payload, and perhaps of its reply. Make one with `topic()`. */
export interface Topic<Input = unknown, Output = Input, ReplyInput = unknown, ReplyOutput = ReplyInput> {
  readonly type: string
  readonly schema: StandardSchemaV1<Input, Output>
  readonly json: boolean
  readonly reply?: StandardSchemaV1<ReplyInput, ReplyOutput> | undefined
}

export interface TopicOptions<ReplyInput, ReplyOutput> {
  json?: boolean
  /** Types the answer to a request. Without it, that is a string. */
  reply?: StandardSchemaV1<ReplyInput, ReplyOutput>
}

/**
 * Strings travel as they are, so that Java reads them; other values travel as JSON. A schema that takes both
 * cannot tell `42` from `"42"` on arrival, and needs `json: true`, which sends every value and reply as JSON.
 */
export function topic<Input, Output, ReplyInput = unknown, ReplyOutput = string>(
  type: string,
  schema: StandardSchemaV1<Input, Output>,
  { json = false, reply }: TopicOptions<ReplyInput, ReplyOutput> = {},
): Topic<Input, Output, NoInfer<ReplyInput>, NoInfer<ReplyOutput>> {
  for (const each of reply === undefined ? [schema] : [schema, reply]) {
    if (typeof each?.['~standard']?.validate === 'function') continue
    throw new CraftbusError('INVALID_ARGUMENT', `The topic ${type} needs a Standard Schema, such as zod's or valibot's`)
  }
  return { type: requireUserType(type), schema, json, ...(reply && { reply }) }
}

export function isTopic(subject: unknown): subject is Topic {
  return typeof subject === 'object' && subject !== null && 'schema' in subject
}

type Result<T> = StandardSchemaV1.Result<T>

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
  const issuesOf = (input: unknown): readonly StandardSchemaV1.Issue[] | undefined | 'later' => {
    const result = topic.schema['~standard'].validate(input)
    if (!(result instanceof Promise)) return result.issues
    result.catch(() => {})
    return 'later'
  }
  try {
    const json: string | undefined = JSON.stringify(value)
    if (json === undefined) return { problem: 'the value has no JSON form' }
    const arriving: unknown = JSON.parse(json)
    const issues = issuesOf(arriving)
    if (issues && issues !== 'later')
      return { problem: (!issuesOf(value) && lostInJson(value)) || describeIssues(issues) }
    if (topic.json) return { payload: json }
    if (typeof arriving === 'string') return { payload: arriving }
    if (issuesOf(json)) return { payload: json }
    return { problem: 'its schema also takes text, so this would arrive as a string. Give the topic { json: true }' }
  } catch (error) {
    return { problem: lostInJson(value) ?? reasonOf(error) }
  }
}
