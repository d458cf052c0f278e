fake_world = ['callers.c', 'invariants.c', 'world.c']
unit_tests = {'simulation': fake_world, 'text': [], 'trial': [], 'turns': fake_world}
foreach name, more : unit_tests
  test('unit_' + name,
    executable('test_' + name, 'test_' + name + '.c', more,
      dependencies: [harness_dep, pqpool_internal_dep],
    ),
    suite: 'unit',
    timeout: 120,
  )
endforeach
