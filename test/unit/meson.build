foreach name, more : {'simulation': ['callers.c', 'invariants.c', 'world.c'], 'text': []}
  test('unit_' + name,
    executable('test_' + name, 'test_' + name + '.c', more,
      dependencies: [harness_dep, pqpool_internal_dep],
    ),
    suite: 'unit',
    timeout: 120,
  )
endforeach
